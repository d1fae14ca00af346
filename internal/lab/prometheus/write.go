package prometheus

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"
)

// write sends the containers' past by remote write 1.0, which needs no other program.
func write(ctx context.Context, url string, containers []Container) error {
	// An empty Prometheus takes any time in its first request, from the first sample's on.
	oldestFirst := slices.SortedFunc(slices.Values(containers), func(a, b Container) int { return a.From.Compare(b.From) })
	var request []byte
	for _, c := range oldestFirst {
		cpu, memory := c.labels("container_cpu_usage_seconds_total"), c.labels("container_memory_working_set_bytes")
		var seconds float64
		for at := c.From; !at.After(c.To); at = at.Add(c.Every) {
			cores, used := c.Usage(at)
			seconds += cores * c.Every.Seconds()
			cpu = appendField(cpu, 2, sample(seconds, at.UnixMilli()))
			memory = appendField(memory, 2, sample(float64(used), at.UnixMilli()))
		}
		request = appendField(appendField(request, 1, cpu), 1, memory)
	}

	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/api/v1/write", bytes.NewReader(snappy.Encode(nil, request)))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	req.Header.Set("Content-Encoding", "snappy")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusNoContent {
		reason, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("write to Prometheus: %s: %s", resp.Status, reason)
	}
	return nil
}

// labels starts a TimeSeries message.
func (c Container) labels(metric string) []byte {
	labels := map[string]string{"__name__": metric, "namespace": c.Namespace, "pod": c.Pod, "container": c.Name}
	maps.Copy(labels, c.Labels)
	var series []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		series = appendField(series, 1, appendField(appendField(nil, 1, []byte(name)), 2, []byte(labels[name])))
	}
	return series
}

func sample(value float64, unixMilli int64) []byte {
	message := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(value))
	return protowire.AppendVarint(protowire.AppendTag(message, 2, protowire.VarintType), uint64(unixMilli))
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}
