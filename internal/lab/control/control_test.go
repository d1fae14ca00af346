package control

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestPick(t *testing.T) {
	nodes := strings.Fields("a b c d e f g h i j")
	for _, tc := range []struct{ args, want, wantErr string }{
		{args: "", want: "a b c d e f g h i j"},
		{args: "100%", want: "a b c d e f g h i j"},
		{args: "70%", want: "a b c d e f g"},
		{args: "11%", want: "a b"},
		{args: "3", want: "a b c"},
		{args: "j b", want: "j b"},
		{args: "0%", wantErr: "a share must be"},
		{args: "101%", wantErr: "a share must be"},
		{args: "NaN%", wantErr: "a share must be"},
		{args: "half%", wantErr: "a share must be"},
		{args: "0", wantErr: "a count must be"},
		{args: "0.7", wantErr: "a count must be"},
		{args: "11", wantErr: "from 1 to the 10 nodes"},
		{args: "a 2", wantErr: "no mixture"},
		{args: "a z", wantErr: `no node is named "z"`},
	} {
		got, err := Selection{Nodes: strings.Fields(tc.args)}.pick(nodes)
		if strings.Join(got, " ") != tc.want || !strings.Contains(fmt.Sprint(err), tc.wantErr) {
			t.Errorf("pick(%s) = %v, %v; want %q, %q", tc.args, got, err, tc.want, tc.wantErr)
		}
	}
}

func TestClaim(t *testing.T) {
	dir := Dir(t.TempDir())
	_, release, err := dir.Claim()
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(string(dir)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is not private: %v, %v", info, err)
	}
	if _, _, err := dir.Claim(); !strings.Contains(fmt.Sprint(err), "already running") {
		t.Errorf("a second claim: %v", err)
	}
	release()
	if _, err := dir.Send(t.Context(), Request{Action: Heal}); !strings.Contains(fmt.Sprint(err), "no lab is running") {
		t.Errorf("a request after the release: %v", err)
	}
}

func TestARequestDuringTheStartIsRefused(t *testing.T) {
	dir := Dir(t.TempDir())
	listener, release, err := dir.Claim()
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	go func() { _ = Serve(t.Context(), listener, new(atomic.Pointer[Clusters])) }()
	if _, err := dir.Send(t.Context(), Request{Action: PowerOff}); !strings.Contains(fmt.Sprint(err), "still starting") {
		t.Error(err)
	}
}

func TestForeign(t *testing.T) {
	dir := Dir(t.TempDir())
	precious := filepath.Join(dir.Work(), "precious")
	if err := os.MkdirAll(precious, 0o755); err != nil {
		t.Fatal(err)
	}
	if _, _, err := dir.Claim(); !strings.Contains(fmt.Sprint(err), "not a lab's") {
		t.Errorf("a claim on someone's files: %v", err)
	}
	if _, err := os.Stat(precious); err != nil {
		t.Error(err)
	}
}
