package status

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func zipped(json string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(json))
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(b.Bytes())
}

const version1 = `{"version":1,"prober":"v1.2.3","user":"u","groups":["g"],` +
	`"config":{"secretName":"s","grace":40000000000,"dependents":[` +
	`{"apiVersion":"apps/v1","kind":"Deployment","name":"$(TENANT)-kcm","level":1,"delay":1000000000,"timeout":30000000000},` +
	`{"apiVersion":"apps/v1","kind":"Deployment","selector":"a=b","pause":{"field":"spec.paused","value":true},"namespace":"n","tenantNamespace":"t","optional":true,"level":0,"timeout":1}]},` +
	`"tenants":[{"namespace":"t","name":"blue","state":"blind","since":1893456000,"late":5,"counted":6,"renewal":10000000000,` +
	`"held":true,"restoring":true,"blindness":"b","failure":"f","orders":{"holdUntil":"2030-01-01T01:00:00Z","releasedAt":"2030-01-01T00:00:00Z"}}],"omitted":2}` + "\n"

func TestVersion1(t *testing.T) {
	kind, at := appsv1.SchemeGroupVersion.WithKind("Deployment"), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	dependents := []dependent.Dependent{
		{Kind: kind, Name: "$(TENANT)-kcm", Up: dependent.Step{Level: 1, Delay: time.Second, Timeout: 30 * time.Second}},
		{
			Kind: kind, Selector: "a=b", Pause: &dependent.Pause{Field: "spec.paused", Value: []byte("true")},
			Outside: &dependent.Outside{Namespace: "n", TenantNamespace: "t"}, Optional: true, Up: dependent.Step{Timeout: 1},
		},
	}
	want := Report{
		Prober: "v1.2.3", User: "u", Groups: []string{"g"}, Config: NewConfig("s", 40*time.Second, dependents), Omitted: 2,
		Tenants: []Tenant{{
			Namespace: "t", Name: "blue", State: StateBlind, Since: at.Unix(), Late: 5, Counted: 6, Renewal: 10 * time.Second,
			Held: true, Restoring: true, Blindness: "b", Failure: "f", Overrides: hold.Overrides{HoldUntil: at.Add(time.Hour), ReleasedAt: at},
		}},
	}
	got, err := Decode(zipped(version1))
	if err != nil || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(got.Config.Dependents(), dependents) {
		t.Errorf("read %+v, %v", got, err)
	}
	if text, err := want.Encode(); err != nil || text != zipped(version1) {
		t.Errorf("wrote %s, %v", text, err)
	}
}

func TestUnreadable(t *testing.T) {
	for text, want := range map[string]string{
		zipped(`{"version":2,"tenants":{}}`): "its version is 2",
		zipped(`{}`):                         "its version is 0",
		zipped(`{"version":1,"prober":"` + strings.Repeat("x", 16<<20) + `"}`): "unexpected EOF",
		"plain text, and no base64": "base64",
	} {
		if _, err := Decode(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// seed has tenants with names, ages and sizes that compress no better than real ones.
func seed(tenants, blindEvery int) Report {
	random := rand.New(rand.NewPCG(1, 2))
	var b Report
	for i := range tenants {
		name := fmt.Sprintf("shoot--%08x--%010x", random.Uint32(), random.Uint64N(1<<40))
		t := Tenant{Namespace: name, Name: name, State: StateHealthy, Since: 1893456000 + random.Int64N(1e7), Counted: random.IntN(500), Renewal: 10 * time.Second}
		if i%blindEvery == 0 {
			t.State, t.Blindness = StateBlind, fmt.Sprintf("GET /leases: dial tcp 10.0.%d.%d:443: connection refused", random.IntN(256), random.IntN(256))
		}
		b.Tenants = append(b.Tenants, t)
	}
	return b
}

func TestSize(t *testing.T) {
	throughLease := func(b Report) Report {
		text, err := b.Encode()
		if err != nil || len(text) > MaxBytes {
			t.Fatalf("%d bytes, %v", len(text), err)
		}
		t.Logf("%d tenants take %d bytes", len(b.Tenants), len(text))
		if b, err = Decode(text); err != nil {
			t.Fatal(err)
		}
		return b
	}
	for _, b := range []Report{seed(1000, 1000), seed(1000, 1)} {
		if !reflect.DeepEqual(throughLease(b), b) {
			t.Error("a thousand tenants do not fit")
		}
	}

	got := throughLease(seed(10000, 20))
	if firstHealthy := slices.IndexFunc(got.Tenants, func(t Tenant) bool { return t.State == StateHealthy }); firstHealthy != 500 {
		t.Errorf("%d of the 500 blind tenants are there", firstHealthy)
	}
	if got.Omitted == 0 || got.Omitted+len(got.Tenants) != 10000 {
		t.Errorf("%d are there and %d omitted", len(got.Tenants), got.Omitted)
	}

	huge := seed(10, 10)
	huge.Config = &Config{}
	for _, t := range seed(10000, 1).Tenants {
		huge.Config.Entries = append(huge.Config.Entries, entry{Name: t.Name})
	}
	if got := throughLease(huge); got.Config != nil || len(got.Tenants) != 10 {
		t.Errorf("a huge config has left room for %d tenants", len(got.Tenants))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(version1)
	f.Fuzz(func(t *testing.T, json string) {
		b, err := Decode(zipped(json))
		if err == nil && b.Config != nil && len(b.Config.Dependents()) != len(b.Config.Entries) {
			t.Error("a dependent was lost")
		}
	})
}
