package tenant

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Limits on one response, after decompression.
const (
	maxItems     = 20_000    // four times the nodes that Kubernetes supports
	maxItemBytes = 2 << 20   // over what etcd stores by default
	maxListBytes = 512 << 20 // 5,000 nodes of 100 KB
)

// Field numbers in runtime.Unknown, the envelope, and in every list type.
const (
	envelopeTypeField = 1
	envelopeRawField  = 2
	listItemsField    = 2
)

const protobufMagic = "k8s\x00"

var errNotAList = errors.New("the answer is not a Kubernetes protobuf list")

// decodeList calls each for the items of a list as they arrive. The slice is
// valid during the call only.
//
// client-go would hold the whole response and all its decoded items at once. A
// few megabytes of empty items decode to gigabytes, so one tenant could run the
// shared prober out of memory.
func decodeList(body io.Reader, kind string, each func(item []byte) error) error {
	envelope := newMessage(io.LimitReader(body, maxListBytes))
	defer envelope.release()
	if magic, err := envelope.take(uint64(len(protobufMagic))); err != nil {
		return err
	} else if string(magic) != protobufMagic {
		return errNotAList
	}

	var typeMeta runtime.TypeMeta
	listed := false
	err := envelope.fields(func(number, size uint64) error {
		if number == envelopeRawField {
			if typeMeta.Kind != kind || listed {
				return errNotAList
			}
			listed = true
			return decodeItems(envelope, size, each)
		}
		data, err := envelope.take(size)
		if err == nil && number == envelopeTypeField {
			err = typeMeta.Unmarshal(data)
		}
		return err
	})
	if err == nil && !listed {
		return errNotAList
	}
	return err
}

func decodeItems(envelope *message, size uint64, each func(item []byte) error) error {
	if size > maxListBytes {
		return fmt.Errorf("the list is over the limit of %d MiB", maxListBytes>>20)
	}
	rest := &io.LimitedReader{R: envelope, N: int64(size)}
	list, items := newMessage(rest), 0
	defer list.release()
	err := list.fields(func(number, size uint64) error {
		data, err := list.take(size)
		if err != nil || number != listItemsField {
			return err
		}
		if items++; items > maxItems {
			return fmt.Errorf("the list is over the limit of %d items", maxItems)
		}
		return each(data)
	})
	if err == nil && rest.N > 0 {
		return io.ErrUnexpectedEOF // half a list must not pass for a whole one
	}
	return err
}

// decodeItem bounds the name, the only text of an item that is kept.
func decodeItem(data []byte, into interface {
	Unmarshal([]byte) error
	GetName() string
}) error {
	if err := into.Unmarshal(data); err != nil {
		return err
	}
	if n := len(into.GetName()); n == 0 || n > validation.DNS1123SubdomainMaxLength {
		return fmt.Errorf("an item has a name of %d bytes", n)
	}
	return nil
}

// message streams a protobuf message whose fields are all length-delimited, as
// those of envelopes and lists are.
type message struct {
	*bufio.Reader
	buf []byte
}

// messages saves the buffers, which are most of what a ping would allocate.
var messages = sync.Pool{New: func() any { return &message{Reader: bufio.NewReader(nil)} }}

func newMessage(r io.Reader) *message {
	m := messages.Get().(*message)
	m.Reset(r)
	return m
}

func (m *message) release() {
	m.Reset(nil)
	messages.Put(m)
}

// fields calls consume for each field, which must read exactly size bytes.
func (m *message) fields(consume func(number, size uint64) error) error {
	const lengthDelimited = 2
	for range 2 * maxItems {
		tag, err := binary.ReadUvarint(m)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if tag&7 != lengthDelimited {
			return errNotAList
		}
		size, err := binary.ReadUvarint(m)
		if err != nil {
			return err
		}
		if err := consume(tag>>3, size); err != nil {
			return err
		}
	}
	return errNotAList
}

func (m *message) take(size uint64) ([]byte, error) {
	if size > maxItemBytes {
		return nil, fmt.Errorf("an item is over the limit of %d MiB", maxItemBytes>>20)
	}
	m.buf = slices.Grow(m.buf[:0], int(size))[:size]
	_, err := io.ReadFull(m, m.buf)
	return m.buf, err
}
