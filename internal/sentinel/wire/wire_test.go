package wire

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

func read(annotations map[string]string) Parameter {
	return ReadParameter(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
}

// The policy and the agents of other versions read these.
func TestStoredParameter(t *testing.T) {
	got := read(map[string]string{
		"holdfast.dev/expires":      "2030-01-01T00:30:00Z",
		"holdfast.dev/let-go":       "node-1,node-22",
		"holdfast.dev/agents":       "12",
		"holdfast.dev/period":       "8s",
		"writer.holdfast.dev/pod-b": "[2001:db8::1]:9646 beef",
		"writer.holdfast.dev/pod-a": "198.18.0.1:9646 cafe",
		"writer.holdfast.dev/pod-c": "no address",
		"other.example/pod-d":       "198.18.0.2:9646 f00d",
	})
	want := Parameter{
		Expires: time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC), LetGo: sets.New("node-1", "node-22"), Period: 8 * time.Second, Agents: 12,
		Writers: []Writer{
			{"pod-a", netip.MustParseAddrPort("198.18.0.1:9646"), "cafe"},
			{"pod-b", netip.MustParseAddrPort("[2001:db8::1]:9646"), "beef"},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, want %+v", got, want)
	}
	if got.Holds("node-1") || !got.Holds("node-2") || read(nil).Holds("node-2") {
		t.Error("it must hold the nodes that are not let go, and only with an expiry")
	}
}

func TestTooManyNodesToListAreAllLetGo(t *testing.T) {
	nodes := sets.New[string]()
	for i := range 5000 {
		nodes.Insert(fmt.Sprintf("%060d", i))
	}
	p := read(map[string]string{ExpiresAnnotation: "2030-01-01T00:30:00Z", LetGoAnnotation: FormatLetGo(nodes)})
	if !p.LetGo.Equal(sets.New(All)) || p.Holds("any") {
		t.Errorf("%d names are let go", p.LetGo.Len())
	}
}

func FuzzReadParameter(f *testing.F) {
	f.Add("2030-01-01T00:30:00Z", "a,,b", "-1s", "198.18.0.1:9646 cafe")
	f.Fuzz(func(t *testing.T, expires, letGo, period, writer string) {
		p := read(map[string]string{ExpiresAnnotation: expires, LetGoAnnotation: letGo, PeriodAnnotation: period, WriterPrefix + "pod": writer})
		if p.Period < MinPeriod || p.LetGo.Has("") {
			t.Fatalf("read %+v", p)
		}
		for _, w := range p.Writers {
			name, value := w.Annotation()
			if again := read(map[string]string{name: value}).Writers; !reflect.DeepEqual(again, p.Writers) {
				t.Fatalf("%+v is read back as %+v", w, again)
			}
		}
	})
}

func receiveFrom[M Message](send func(*Conn)) (M, error) {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		defer far.Close()
		send(NewConn(far))
	}()
	return Receive[M](NewConn(near), time.Minute)
}

func TestTheLargestMessagesFit(t *testing.T) {
	assignment, report := Assignment{Working: true, Relay: true, Period: time.Hour}, Report{Pods: map[netip.AddrPort]hold.Outcome{}}
	for i := range MaxPods {
		address := netip.MustParseAddrPort(fmt.Sprintf("[2001:db81:ffff:ffff:ffff:ffff:ffff:f%03x]:65535", i))
		assignment.Pods, report.Pods[address] = append(assignment.Pods, address), hold.Silent
	}
	assignment.Peers, report.Silent = assignment.Pods[:MaxPeers], assignment.Pods[:MaxPeers]
	for range MaxWriters {
		assignment.Writers = append(assignment.Writers, Writer{strings.Repeat("p", 63), assignment.Pods[0], fingerprint(nil)})
	}
	if got, err := receiveFrom[Assignment](func(c *Conn) { _ = Send(c, assignment, time.Minute) }); err != nil || !reflect.DeepEqual(got, assignment) {
		t.Errorf("the assignment did not arrive whole: %v", err)
	}
	if got, err := receiveFrom[Report](func(c *Conn) { _ = Send(c, report, time.Minute) }); err != nil || !reflect.DeepEqual(got, report) {
		t.Errorf("the report did not arrive whole: %v", err)
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	for line, want := range map[string]error{
		`{"silent":["nowhere"]}`: ErrMalformed,
		`GET / HTTP/1.1`:         ErrMalformed,
		`{"connected":true` + strings.Repeat(" ", MaxMessage) + `}`: ErrOversized,
		`{"fromALaterVersion":1}`:                                   nil,
	} {
		if _, err := receiveFrom[Report](func(c *Conn) { fmt.Fprintln(c, line) }); !errors.Is(err, want) {
			t.Errorf("%.30s gives %v, want %v", line, err, want)
		}
	}
}

func TestHoldsUntil(t *testing.T) {
	const early, late = "2040-01-01T00:00:00Z", "2040-01-02T00:00:00Z"
	for _, c := range []struct{ expires, extension, want string }{
		{early, late, late}, {late, early, late}, {early, "1h", early}, {"", late, "0001-01-01T00:00:00Z"},
	} {
		var account corev1.ServiceAccount
		account.Annotations = map[string]string{ExpiresAnnotation: c.expires, ExtendAnnotation: c.extension}
		if got := ReadParameter(&account).HoldsUntil().Format(time.RFC3339); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
