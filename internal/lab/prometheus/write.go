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

// write sends the series by remote write 1.0, which needs no other program.
func write(ctx context.Context, url string, series []Series) error {
	// An empty Prometheus takes any time in its first request, from the first sample's on.
	oldestFirst := slices.SortedFunc(slices.Values(series), func(a, b Series) int { return a.Points[0].At.Compare(b.Points[0].At) })
	var request []byte
	for _, s := range oldestFirst {
		request = appendField(request, 1, s.message())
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

// message returns a TimeSeries.
func (s Series) message() []byte {
	var message []byte
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		message = appendField(message, 1, appendField(appendField(nil, 1, []byte(name)), 2, []byte(s.Labels[name])))
	}
	for _, p := range s.Points {
		message = appendField(message, 2, sample(p.Value, p.At.UnixMilli()))
	}
	return message
}

func sample(value float64, unixMilli int64) []byte {
	message := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(value))
	return protowire.AppendVarint(protowire.AppendTag(message, 2, protowire.VarintType), uint64(unixMilli))
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}
