package controllers

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	certutil "k8s.io/client-go/util/cert"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) testCSRSigning() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.Must(err)
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "alice"}, nil, nil)
	r.Must(err)
	csrs := r.CertificatesV1().CertificateSigningRequests()
	csr := create(r.T, csrs, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: appMeta,
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    request,
			SignerName: certificatesv1.KubeAPIServerClientSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	})

	approved := time.Now().Truncate(time.Second)
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	_, err = csrs.UpdateApproval(r.Context(), csr.Name, csr, metav1.UpdateOptions{})
	r.Must(err)
	csr = await(r.T, csrs, csr.Name, "a certificate", func(c *certificatesv1.CertificateSigningRequest) bool { return len(c.Status.Certificate) > 0 })

	issued, err := certutil.ParseCertsPEM(csr.Status.Certificate)
	r.Must(err)
	authority, err := certutil.ParseCertsPEM(r.signingCA.Cert)
	r.Must(err)
	if err := issued[0].CheckSignatureFrom(authority[0]); err != nil {
		r.Errorf("not signed by the set authority: %v", err)
	}
	if signed := issued[0].NotAfter.Add(-signingDuration); signed.Before(approved) || signed.After(time.Now()) {
		r.Errorf("approved at %v and valid until %v, want %v from its signing", approved, issued[0].NotAfter, signingDuration)
	}
}

func (r *rig) testServiceAccounts() {
	await(r.T, r.CoreV1().ServiceAccounts(r.Namespace), "default", "the default account", exists)

	secrets := r.CoreV1().Secrets(r.Namespace)
	create(r.T, secrets, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: app, Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}},
		Type:       corev1.SecretTypeServiceAccountToken,
	})
	secret := await(r.T, secrets, app, "a token", func(s *corev1.Secret) bool { return len(s.Data[corev1.ServiceAccountTokenKey]) > 0 })
	if ca := secret.Data[corev1.ServiceAccountRootCAKey]; !bytes.Equal(ca, r.rootCA.Cert) {
		r.Errorf("the Secret has this authority, not the set one:\n%s", ca)
	}

	// The API server compares the token with the Secret in its cache.
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(secret.Data[corev1.ServiceAccountTokenKey])}}
	r.Eventually("the token to authenticate", func(ctx context.Context) error {
		result, err := r.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{})
		status := result.Status
		return labtest.Expect(err, status.Authenticated && status.User.Username == serviceaccount.MakeUsername(r.Namespace, "default"), "%v", &status)
	})
}
