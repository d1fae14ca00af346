package tenant

import (
	"encoding/base64"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

func accessAs(user string) Access {
	return Access{Kubeconfig: `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
		clusters: [{name: a, cluster: {server: "https://127.0.0.1"}}], users: [{name: a, user: {` + user + `}}]}`}
}

func TestWhenATokenShouldBeReplaced(t *testing.T) {
	for claims, want := range map[string]int64{
		`{"iat":1000,"exp":44200}`:     44200 - 4320,
		`{"iat":1000,"exp":1100}`:      1040,
		`{"iat":1000,"exp":100000000}`: 100000000 - 14*86400,
		`{"exp":44200}`:                44200 - 3600,
		`{"iat":1000}`:                 time.Time{}.Unix(),
		`no JSON`:                      time.Time{}.Unix(),
	} {
		token := "a." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c"
		if got := accessAs("token: " + token).Validity().RenewBy().Unix(); got != want {
			t.Errorf("%s: got %d, want %d", claims, got, want)
		}
	}
}

func TestACertificateExpires(t *testing.T) {
	cert, key, err := certutil.GenerateSelfSignedCertKey("a", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.StdEncoding.EncodeToString
	got := accessAs("client-certificate-data: " + encode(cert) + ", client-key-data: " + encode(key)).Validity()
	if got.Expires.Sub(got.Issued) != 365*24*time.Hour {
		t.Errorf("got %+v, want a year", got)
	}
}
