package tenant

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// encodeLeases encodes as the API server does.
func encodeLeases(leases ...coordinationv1.Lease) []byte {
	list := &coordinationv1.LeaseList{TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "LeaseList"}, Items: leases}
	return kubetest.Must(runtime.Encode(protobuf.NewSerializer(nil, nil), list))
}

func namedLeases(n int) []coordinationv1.Lease {
	leases := make([]coordinationv1.Lease, n)
	for i := range leases {
		leases[i].Name = fmt.Sprint("node-", i)
	}
	return leases
}

func decodeNames(data []byte) (names []string, err error) {
	err = decodeList(bytes.NewReader(data), "LeaseList", func(item []byte) error {
		var lease coordinationv1.Lease
		err := decodeItem(item, &lease)
		names = append(names, lease.Name)
		return err
	})
	return names, err
}

func TestDecodeListNeverPassesPartForWhole(t *testing.T) {
	data := encodeLeases(namedLeases(3)...)
	want := []string{"node-0", "node-1", "node-2"}
	for n := range len(data) + 1 {
		names, err := decodeNames(data[:n])
		if err == nil && !slices.Equal(names, want) || err != nil && n == len(data) {
			t.Errorf("%d of %d bytes: %v, %v", n, len(data), names, err)
		}
	}
}

func TestDecodeListLimits(t *testing.T) {
	huge, longName := namedLeases(1), namedLeases(1)
	huge[0].Annotations = map[string]string{"a": strings.Repeat("x", maxItemBytes)}
	longName[0].Name = strings.Repeat("x", 254)
	for want, data := range map[string][]byte{
		"limit of 20000 items":   encodeLeases(namedLeases(maxItems + 1)...),
		"limit of 2 MiB":         encodeLeases(huge...),
		"name of 254 bytes":      encodeLeases(longName...),
		"not a Kubernetes":       []byte(`{"kind":"LeaseList","items":[]}`),
		"a Kubernetes protobuf ": bytes.Replace(encodeLeases(), []byte("LeaseList"), []byte("OtherList"), 1),
	} {
		if _, err := decodeNames(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if names, err := decodeNames(encodeLeases(namedLeases(maxItems)...)); err != nil || len(names) != maxItems {
		t.Errorf("a list at the limit: %d names, %v", len(names), err)
	}
}

// Whatever the streaming decoder accepts, the generated one reads alike.
func FuzzDecodeList(f *testing.F) {
	f.Add(encodeLeases())
	f.Add(encodeLeases(namedLeases(3)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		names, err := decodeNames(data)
		var envelope runtime.Unknown
		var list coordinationv1.LeaseList
		if err != nil || envelope.Unmarshal(data[len(protobufMagic):]) != nil || list.Unmarshal(envelope.Raw) != nil {
			return
		}
		if !slices.EqualFunc(names, list.Items, func(name string, l coordinationv1.Lease) bool { return name == l.Name }) {
			t.Errorf("streamed %q from %v", names, list.Items)
		}
	})
}
