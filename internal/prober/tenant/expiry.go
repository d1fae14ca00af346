package tenant

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// The bounds of the time before an expiry at which credentials should have been replaced.
const (
	minRenewalMargin = time.Minute
	maxRenewalMargin = 14 * 24 * time.Hour
	// undatedRenewalMargin is for a token that does not say when it was issued.
	undatedRenewalMargin = time.Hour
)

// Validity is the lifetime of credentials, by their own claims. It is zero if they make none.
type Validity struct{ Issued, Expires time.Time }

// RenewBy is when the last tenth of the lifetime begins, or zero. Whatever rotates
// credentials does so sooner: Gardener and the kubelet at eight tenths.
func (v Validity) RenewBy() time.Time {
	switch {
	case v.Expires.IsZero():
		return time.Time{}
	case v.Issued.IsZero():
		return v.Expires.Add(-undatedRenewalMargin)
	default:
		return v.Expires.Add(-min(max(v.Expires.Sub(v.Issued)/10, minRenewalMargin), maxRenewalMargin))
	}
}

// Validity is that of the client certificate, which an API server tries first, or else of the token.
func (a Access) Validity() Validity {
	config, err := a.restConfig()
	if err != nil {
		return Validity{}
	}
	if certs, err := certutil.ParseCertsPEM(config.CertData); err == nil {
		return Validity{certs[0].NotBefore, certs[0].NotAfter}
	}
	return tokenValidity(config.BearerToken)
}

// tokenValidity reads a JWT without verifying it, which only its API server can.
func tokenValidity(token string) (v Validity) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return v
	}
	var claims struct {
		Issued  float64 `json:"iat"`
		Expires float64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Expires <= 0 {
		return v
	}
	if v.Expires = time.Unix(int64(claims.Expires), 0); claims.Issued > 0 {
		v.Issued = time.Unix(int64(claims.Issued), 0)
	}
	return v
}
