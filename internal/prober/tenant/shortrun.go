package tenant

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
)

// What a short run reads. RBAC need not allow either request, and Gardener's does not.
const (
	csrsPath            = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	managerLeasesPath   = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	managerLeaseByName  = "fieldSelector=metadata.name%3Dkube-controller-manager"
	builtInSignerPrefix = "kubernetes.io/"
)

// CertificatePending reports whether a certificate request waits for the controller manager.
func (c *Client) CertificatePending(ctx context.Context) (bool, error) {
	found := errors.New("no need to read on")
	_, err := c.list(ctx, csrsPath, "", "CertificateSigningRequestList", func(item []byte) error {
		var csr certificatesv1.CertificateSigningRequest
		if err := decodeItem(item, &csr); err != nil || !awaitsControllerManager(&csr) {
			return err
		}
		return found
	})
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

// awaitsControllerManager leaves out what waits for another approver, as the requests for
// kubelets' serving certificates do, in many clusters for ever.
func awaitsControllerManager(csr *certificatesv1.CertificateSigningRequest) bool {
	has := func(t certificatesv1.RequestConditionType) bool {
		return slices.ContainsFunc(csr.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool { return c.Type == t })
	}
	if len(csr.Status.Certificate) > 0 || has(certificatesv1.CertificateDenied) || has(certificatesv1.CertificateFailed) {
		return false
	}
	return csr.Spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName ||
		has(certificatesv1.CertificateApproved) && strings.HasPrefix(csr.Spec.SignerName, builtInSignerPrefix)
}

// ControllerManagerRenewal returns the last renewal of the controller manager's election
// Lease, by that program's clock. It is zero if there is no such Lease.
func (c *Client) ControllerManagerRenewal(ctx context.Context) (renewed time.Time, err error) {
	_, err = c.list(ctx, managerLeasesPath, managerLeaseByName, "LeaseList", func(item []byte) error {
		var lease coordinationv1.Lease
		if err := decodeItem(item, &lease); err != nil {
			return err
		}
		renewed = readLease(&lease).RenewTime
		return nil
	})
	return renewed, err
}
