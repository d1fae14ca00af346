package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	_ "time/tzdata"

	"golang.org/x/text/encoding/unicode"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	head  = "timestamp,workload,cpu_cores,memory_bytes\n"
	clean = head + "1709294400,db,1.250,1073741824\n1709294400,web,0.250,1048576\n1709294700,web,,2000000\n"
)

func gzipped(content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, content)
	w.Close()
	return packed.String()
}

func read(t testing.TB, content string, zone *time.Location) string {
	t.Helper()
	source, err := ReadCSV(iotest.OneByteReader(strings.NewReader(content)), CSVOptions{Zone: zone})
	labtest.Must(t, err)
	return describeSource(t, source)
}

func exports(t testing.TB) map[string]string {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	labtest.Must(t, err)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	return map[string]string{
		"clean":            clean,
		"gzip":             gzipped(clean),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"CRLF":             with("\n", "\r\n"),
		"CR":               with("\n", "\r"),
		"tabs":             with(",", "\t"),
		"spaces":           with(",", " , "),
		"decimal commas":   with(",", ";", ".", ",", "1073741824", "1.073.741.824", "2000000", "2\u00a0000\u00a0000"),
		"thousands commas": with("1073741824", `"1,073,741,824"`, "0.250", `"0,250"`),
		"titles":           "sep=,\nUsage of \"shop\", by workload\n\n" + clean + ",,,\n  \n# the end\n",
		"joined files":     clean + "\ufeff" + clean,
		"quantities":       with("1.250", "1250m", "0.250", "249999999n", "1073741824", "1Gi", "1048576", "1 MiB", "2000000", "2M", ",,", ",NaN,"),
		"exponents":        with("0.250", "2.5E-01", "1073741824", "1.073741824E+09", "2000000", "2e6", "1048576", "1048576000m"),
		"RFC 3339":         with("1709294400", "2024-03-01T12:00:00Z", "1709294700", "2024-03-01 17:35:00.000+0530"),
		"finer times":      with("1709294400", "1709294400000", "1709294700", "1709294700000000000"),
		"Grafana's time":   with("timestamp", `"Time"`),
		"pods":             with("workload", "pod", "db", "db-0", "1709294400,web", "1709294400,web-7d9f8b6c5d-x2k4p", "web", "web-55bb66cc77-zzzzz"),
		"NAME":             with("workload", "NAME", "db", "db-x2k4p", "cpu_cores", "CPU(cores)", "memory_bytes", "MEMORY(bytes)", "0.250", "250m"),
		"units in the header": with("cpu_cores", "cpu_millicores", "1.250", "1250", "0.250", "250",
			"memory_bytes", "memory_mib", "1073741824", "1024", "1048576", "1", "2000000", "2MB"),
		"other units":        with("cpu_cores", "CPU usage (m)", "1.250", "1250", "0.250", "250", "memory_bytes", "Mem [kB]", "1073741824", "1073741.824", "1048576", "1048.576", "2000000", "2000"),
		"units in the cells": with("cpu_cores", "cpu", "1.250", "1250m", "0.250", "250m", "memory_bytes", "memory", "1073741824", "1Gi", "1048576", "1Mi", "2000000", "2M"),
		"more like them":     with("memory_bytes\n", "memory_bytes,time,name,cpu\n", "4\n", "4,,,\n", "6\n", "6,,,\n", "0\n", "0,,,\n"),
		"infinity":           with(",,", ",+Inf,"),
		"unseen characters":  with("1709294400,web", "1709294400,\u200bweb\u00a0", "db", "d\u00adb"),
		"rearranged": "Memory (bytes),note,CPU(cores),Namespace,WORKLOAD,TimeStamp\n" +
			"2000000,\"two\nlines\",,shop,web,1709294700\n1048576,,,shop,web,1709294400\n" +
			"1073741824,,1.25,shop,db,1709294400\n,,.25,shop,web,1709294400\n,,,shop,web,1709290000",
	}
}

func TestExportsReadAlike(t *testing.T) {
	const want = "db 0:1250:1073741824\nweb 0:250:1048576 5:-1:2000000"
	for name, content := range exports(t) {
		t.Run(name, func(t *testing.T) {
			if got := read(t, content, nil); got != want {
				t.Errorf("got\n%s", got)
			}
		})
	}
}

func TestTimeZone(t *testing.T) {
	if got := read(t, head+"2024-03-01 13:05,web,1,0", time.FixedZone("", 3600)); got != "web 5:1000:0" {
		t.Errorf("got %s", got)
	}
}

func TestChangesOfTheClocks(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	labtest.Must(t, err)
	for wall, want := range map[string]string{
		"2024-03-31 01:59": "2024-03-31T00:59:00Z",
		"2024-03-31 02:30": "was skipped",
		"2024-03-31 03:00": "2024-03-31T01:00:00Z",
		"2024-10-27 01:59": "2024-10-26T23:59:00Z",
		"2024-10-27 02:30": "came twice",
		"2024-10-27 03:00": "2024-10-27T02:00:00Z",
	} {
		if at, err := parseDateTime(wall, berlin); err != nil {
			wantError(t, err, want)
		} else if got := at.UTC().Format(time.RFC3339); got != want {
			t.Errorf("%s is %s, want %s", wall, got, want)
		}
	}
}

func TestSamplesKeepTheirPod(t *testing.T) {
	source, err := ReadCSV(strings.NewReader("pod,"+head+"b,1,web,1,\na,2,web,1,\nb,3,web,1,\n"), CSVOptions{})
	labtest.Must(t, err)
	series, err := source[0].Load(t.Context())
	labtest.Must(t, err)
	if s := series[0].Samples; s[0].Pod == s[1].Pod || s[0].Pod != s[2].Pod {
		t.Errorf("the pods b, a and b have become %+v", s)
	}
}

func TestPodsAndContainers(t *testing.T) {
	got := read(t, `timestamp,namespace,workload,pod,container,cpu_cores,memory_bytes
1709294400,a,café,2,app,2,0
1709294460,a,café,1,app,3,0
1709294400,a,cafe`+"\u0301"+`,1,app,1,0
1709294400,a,café,1,proxy,4,0
1709294400,b,café,1,app,5,0`, nil)
	if want := "a/café/app 0:1000:0 0:2000:0 1:3000:0\na/café/proxy 0:4000:0\nb/café/app 0:5000:0"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestOtherLayouts(t *testing.T) {
	for content, want := range map[string]string{
		"timestamp,workload,cpu_cores,memory_limit\n1709294400,web,1,5":                                "web 0:1000:-1",
		"timestamp,workload,memory_gib\n1709294400,web,1.5":                                            "web 0:-1:1610612736",
		head + "1709294400,my web-1,1,\n1709294460,my\u00a0web\u20111,2,":                              "my web-1 0:1000:-1 1:2000:-1",
		head + "1709294400,big,250.0,1073741824\n1709294400,starting,0,4096":                           "big 0:250000:1073741824\nstarting 0:0:4096",
		"time,pod,cpu_m\n1709294400,web-0,1\n1709294400,web-7d9f8b6c5d-x2k4p,2":                        "web(Deployment) 0:2:-1\nweb(StatefulSet) 0:1:-1",
		"time,POD,NAME,CPU(cores)\n1709294400,db-0,app,1m\n1709294400,db-0,proxy,2m":                   "db/app 0:1:-1\ndb/proxy 0:2:-1",
		"time,pod,container,name,cpu_m\n1709294400,a,app,x,0\n1709294400,a,POD,y,0\n1709294400,a,,z,0": "a 0:0:-1",
	} {
		if got := read(t, content, nil); got != want {
			t.Errorf("%s\ngave %q", content, got)
		}
	}
}

func TestFaultsNameLineAndCause(t *testing.T) {
	var crowd strings.Builder
	for i := range maxStreams {
		fmt.Fprintf(&crowd, "1709294400,w%d,1,1\n", i)
	}
	packed := gzipped(clean)
	for _, c := range []struct{ content, want string }{
		{"", "the file is empty"},
		{head, "no usage below the header in line 1"},
		{"PK\x03\x04", "workbook"},
		{"1,web,1,1\n", "is a header with the columns timestamp, workload, cpu_cores, memory_bytes"},
		{"title\ntimestamp;cpu_cores;memory_mib\n", "line 2: the header lacks workload or pod"},
		{"timestamp,workload,cpu_percent,memory_bytes\n", `the column "cpu_percent" is not known; if it is usage, name it with its unit`},
		{"timestamp,workload,memory_mib,memory_gib\n", `twice, as "memory_mib" and "memory_gib"`},
		{"timestamp,workload,cpu\n0,web,35", `line 2: cpu "35" has no unit, and neither has its column`},
		{"Time,pod,Value #A,Value #B\n", "rename each Value column to what it holds, cpu_cores or memory_bytes"},
		{"Time,web-0,web-1\n", "a column for each pod"},
		{"Time,NAME,CPU(cores),MEMORY(bytes)\n0,web,250,512", "line 2: the most under MEMORY(bytes) is 512, too few bytes"},
		{"Time,NAME,CPU(cores),MEMORY(bytes)\n0,web,250,512Mi", "line 2: CPU(cores) has only whole numbers, up to 250; if they are millicores"},
		{"timestamp;workload;memory_mib\n0;web;1.024", "decimal point or a thousands separator"},
		{"timestamp,pod,cpu_cores\n0,,1", "line 2: the pod is empty"},
		{"cpu_cores," + head, "line 1: the header has the column cpu_cores twice"},
		{packed[:5], "cut short"},
		{packed[:len(packed)-20], "cut short"},
		{packed[:len(packed)-4], "cut short"},
		{strings.Repeat("x", 2*maxRowBytes), "line 1: a row is over the limit"},
		{clean + `1,"web` + crowd.String(), "after line 4: a row is over the limit"},
		{clean + crowd.String(), "line 200003: the file is over the limit of 200,000"},
		{"title\r\n\r\n" + clean + "1,\"web,1,1\n\n", `line 7: extraneous or missing "`},
		{clean + "1709295000,web,0,5,1000", "line 5: the row has 5 cells and the header 4"},
		{clean + "1709295000,web,0.5", "line 5: the row has only 3"},
		{clean + "1709295000,,1,1", "line 5: the workload is empty"},
		{clean + "1709295000,WEB.,1,1", `line 5: workload "WEB." is nearly "web"`},
		{clean + "1709295000,caf\xe9,1,1", "is not UTF-8"},
		{clean + "1709295000,\x1b[31m,1,1", `workload "\x1b[31m" has a control character`},
		{clean + "1709295000," + strings.Repeat("w", maxNameBytes+1) + ",1,1", "over the limit of 1024 bytes"},
		{clean + "1709294400,web,0.3,", `lines 3 and 5: "web" has two different usages at 2024-03-01T12:00:00Z`},
		{clean + "1709294700,web,0.3,5", "lines 4 and 5"},
		{clean + "0,web,1,1", "lines 5 and 4: the timestamps are over the limit of 10 years"},
		{head + "45352.5,web,1,1", "day numbers"},
		{head + "########,web,1,1", "neither Unix time"},
		{head + "01/03/2024 12:00,web,1,1", `line 2: timestamp "01/03/2024 12:00" is neither`},
		{head + "2024-03-01 12:00:00 CST,web,1,1", "is neither"},
		{head + "2024-03-01 12:00:00,web,1,1", "--time-zone"},
		{head + "20240301120000,web,1,1", "between the years"},
		{head + "1.70929E+12,web,1,1", "rounded by a spreadsheet"},
		{head + "0,web,1,1.23E+09", `memory_bytes "1.23E+09" was rounded by a spreadsheet`},
		{head + "0,web,1,100m", "thousandths of a byte"},
		{head + "0,web,1,262.144", "not a whole number of bytes"},
		{head + "0,web,1,1.5", "not a whole number of bytes"},
		{head + "0,web,1,262.144 B", "not a whole number of bytes"},
		{strings.ReplaceAll(head, ",", ";") + "0;web;1.250m;1", "decimal point or a thousands separator"},
		{strings.ReplaceAll(head, ",", ";") + "0;web;1;1.024Mi", "decimal point or a thousands separator"},
		{head + "0,web,1,1E", "unknown unit"},
		{head + "0,web,1,1e999", "over the limit of 256 TiB"},
		{head + "0,web,1Gi,1", "unknown unit"},
		{head + "0,web,25%,1", "is not a number"},
		{head + "0,web,-1,1", "is negative"},
		{head + "0,web,20000,1", "over the limit of 16,777 cores"},
		{head + `0,web,"1,250",1`, "decimal comma or a thousands separator"},
	} {
		_, err := ReadCSV(strings.NewReader(c.content), CSVOptions{})
		wantError(t, err, c.want)
	}
}

func TestLineLimit(t *testing.T) {
	wantError(t, new(table).add(nil, maxLines+1), "50 million lines")
}

func TestFormulasStayText(t *testing.T) {
	for name, want := range map[string]string{"=1+1": "'=1+1", "@a": "'@a", "-a": "'-a", "'+a": "''+a", "'a": "'a", "a=b": "a=b"} {
		back, err := parseName(FormatName(name))
		if got := FormatName(name); got != want || back != name {
			t.Errorf("%s is written as %s, and read as %s, %v", name, got, back, err)
		}
	}
}

// CPU is the nearest millicore, by exact arithmetic.
func FuzzCPU(f *testing.F) {
	for _, cores := range []string{"0.0005", "1.0005", "0.00049999999999999999999999", "1.005", "4.35", "5e-4", "0.12300000000000001", "00.5e+2"} {
		f.Add(cores)
	}
	f.Fuzz(func(t *testing.T, cores string) {
		if _, err := parseDecimal(cores); err != nil {
			return
		}
		exact, ok := new(big.Rat).SetString(cores)
		if !ok {
			t.Fatalf("%q passed for a number", cores)
		}
		exact.Add(exact.Mul(exact, big.NewRat(1000, 1)), big.NewRat(1, 2))
		want := new(big.Int).Quo(exact.Num(), exact.Denom())
		got, err := parseCPU(cores, notation{unit: "cores"})
		if tooMuch := want.Cmp(big.NewInt(sizing.MostCPU)) > 0; tooMuch != (err != nil) || !tooMuch && int64(got) != want.Int64() {
			t.Errorf("%s cores are %d millicores, %v; want %v", cores, got, err, want)
		}
	})
}

// Whatever is read can be written, and then reads the same.
func FuzzCSV(f *testing.F) {
	for _, content := range exports(f) {
		f.Add(content)
	}
	f.Add(head + "1709294400.25,\"=a,\"\"b\",0,\n1709294400,'@b,,0")
	f.Fuzz(func(t *testing.T, content string) {
		source, err := ReadCSV(strings.NewReader(content), CSVOptions{Zone: time.UTC})
		if err != nil {
			if !printable(err.Error()) {
				t.Errorf("the error is not fit for a terminal: %q", err)
			}
			return
		}
		for _, entry := range source {
			series, err := entry.Load(t.Context())
			labtest.Must(t, err)
			s := series[0]
			var written bytes.Buffer
			w := NewCSVWriter(&written)
			for i, sample := range s.Samples {
				if i > 0 && !sample.At.After(s.Samples[i-1].At) {
					return // Several pods, which the writer has no column for.
				}
				labtest.Must(t, w.Write(s.Name, sample))
				s.Samples[i].Pod = 0
			}
			labtest.Must(t, w.Flush())
			if len(s.Samples) == 0 || len(s.Name) >= maxNameBytes || s.Samples[0].At.Before(earliest) || tooFewBytes(s.Samples) {
				continue
			}
			again, err := ReadCSV(&written, CSVOptions{})
			labtest.Must(t, err)
			back, err := again[0].Load(t.Context())
			if err != nil || back[0].Name != s.Name || !slices.Equal(back[0].Samples, s.Samples) {
				t.Errorf("%v came back as %v, %v", s, back, err)
			}
		}
	})
}

func tooFewBytes(samples []sizing.Sample) bool {
	most := slices.MaxFunc(samples, func(a, b sizing.Sample) int { return cmp.Compare(a.Memory, b.Memory) }).Memory
	return most > 0 && most < leastPeakBytes
}
