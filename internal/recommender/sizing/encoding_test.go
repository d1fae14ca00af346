package sizing_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// version1 is a state that clusters hold. It must open in every release.
var version1 = []byte("" +
	"\x01" + // version
	"\x01" + "\x80\xba\xb7\x03" + "\xe0\xd4\x03" + "\xe0\x8e\xbb\x03" + "\x00\x00" + // clock: started, opened at 2 h, 1 min elapsed, newest, not behind
	"\xc4\x08" + "\x00" + "\x00" + // CPU: target 1092, no misses, nothing held
	"\x9f\x01\xbf\x01" + "\x02" + // the last two ticks peak at 504 and 1008; 2 hours
	"\x01\xbf\x01\xbf\x01" + "\x01\xbf\x01\xbf\x01" + // each 1 hour earlier, high and busy at 1008
	"\x02\x9f\x01" + "\x00" + // the open hour has 2 samples at 504
	"\x80\x80\x80\xc0\x04" + "\x80\x80\x80\x80\x08" + "\xc0\x01" + // memory: target 1152 MiB, a kill needs 2 GiB for 192 hours
	"\x01\x80\x17" + "\x02" + "\x80\x18\x80\x18" + // the open hour peaks at 512 MiB; 2 hours at 1 GiB
	"\x91\x53\xfd\x45") // checksum

func sealed(body []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))
}

func body(data []byte) []byte { return slices.Clone(data[:len(data)-crc32.Size]) }

func TestVersion1(t *testing.T) {
	var m sizing.Model
	if err := m.UnmarshalBinary(version1); err != nil {
		t.Fatal(err)
	}
	r, _ := m.Recommend()
	wantBetween(t, "the CPU target", r.Target.CPU, 1050, 1150)
	wantBetween(t, "the lower bound of CPU", r.Lower.CPU, 504, 504)
	wantBetween(t, "the memory target", r.Target.Memory, 2*gib, 2*gib)
	if want := time.Unix(2*3600+60, 0); !m.Last().Equal(want) {
		t.Errorf("Last is %v, want %v", m.Last(), want)
	}
	checkModel(t, &m)
}

// The released code wrote the file after nine days and half an hour of nightly, with five hours
// at 2 GiB on the fifth day, and a kill that needed 3 GiB at the end of the third.
func TestAFullModelOfVersion1(t *testing.T) {
	r := run{now: 9*day + 30*time.Minute}
	if err := r.UnmarshalBinary(stored(t, "version-1.bin")); err != nil {
		t.Fatal(err)
	}
	checkModel(t, &r.Model)
	if want := r.at().Add(-time.Minute); !r.Last().Equal(want) {
		t.Errorf("Last is %v, want %v", r.Last(), want)
	}

	// From then on it is as a model that had the same samples.
	var fresh run
	fresh.feed(3*day+time.Minute, nightly).AddOOM(fresh.at().Add(-time.Minute), 3*gib)
	fresh.feed(day-time.Minute, nightly).feed(5*time.Hour, flat(200, 2*gib)).feed(r.now-fresh.now, nightly)
	for range 10 {
		if r.advice() != fresh.advice() || r.Peak() != fresh.Peak() {
			t.Fatalf("after %v it gives %+v, want %+v", r.now, r.advice(), fresh.advice())
		}
		r.feed(day, nightly)
		fresh.feed(day, nightly)
	}
}

// If this fails, the layout has changed. That needs a new version, and a reader for this one.
func TestVersion2(t *testing.T) {
	var r run
	data := stored(t, "version-2.bin")
	if err := r.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	wantBetween(t, "the steady CPU target", r.target().CPU, 3000, 3300)
	wantBetween(t, "the CPU target in place", r.inPlace().Target.CPU, 200, 250)
	wantBetween(t, "the memory target", r.target().Memory, 3*gib, 3*gib)
	if again, err := r.MarshalBinary(); err != nil || !bytes.Equal(again, data) {
		t.Errorf("it is stored again as %x, %v", again, err)
	}
}

func stored(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAFullModelIsSmall(t *testing.T) {
	data, err := new(run).feed(30*day, func(at time.Duration) sizing.Resources {
		n := int64(at / time.Minute)
		return sizing.Resources{CPU: n * n % 64_007, Memory: n * n % 64_007 * mib}
	}).MarshalBinary()
	if err != nil || len(data) > 4000 {
		t.Errorf("it takes %d bytes, %v", len(data), err)
	}
}

func TestDamageIsRefused(t *testing.T) {
	m := settled().Model
	before := m
	refuse := func(data []byte, why string) {
		t.Helper()
		if err := m.UnmarshalBinary(data); err == nil || !strings.Contains(err.Error(), why) || m != before {
			t.Fatalf("%x gives %v, want an error about its %s and no change", data, err, why)
		}
	}
	for i := range version1 {
		refuse(version1[:i], "checksum")
		flipped := slices.Clone(version1)
		flipped[i] ^= 0x10
		refuse(flipped, "checksum")
	}
	for i := 1; i < len(body(version1)); i++ {
		refuse(sealed(version1[:i]), "layout")
	}
	refuse(sealed(append(body(version1), 0)), "layout")
	refuse(sealed(append([]byte{3}, body(version1)[1:]...)), "version 3")
}

func FuzzUnmarshalBinary(f *testing.F) {
	full, _ := settled().MarshalBinary()
	f.Add(body(full))
	f.Add(body(version1))
	f.Fuzz(func(t *testing.T, data []byte) {
		// With a right checksum, or nothing would get past it.
		var r run
		if r.UnmarshalBinary(sealed(data)) != nil {
			return
		}
		checkModel(t, &r.Model)
		r.step = 20 * time.Minute
		checkModel(t, &r.feed(3*time.Hour, flat(1000, gib)).Model)
	})
}
