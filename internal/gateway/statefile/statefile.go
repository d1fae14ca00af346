// Package statefile keeps on disk the objects that a table was made from.
//
// The file is text. Its first line has the version. Then come batches, each a line of JSON
// for every object and a line with their checksum. The first batch has all objects, and
// later ones what has changed, so a write costs as much as its change. A batch counts whole
// or not at all, so the file always has the objects of some table that was served.
package statefile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
)

const (
	header       = "holdfast gateway state, version 1\n"
	commitFormat = "commit %08x\n"
	// slack is how far a small file may grow before it is written anew.
	slack = 1 << 20
)

// An entry is one line. Without an Object, it says that there is none any more.
type entry[O any] struct {
	Kind      graph.Kind `json:"kind"`
	Namespace string     `json:"namespace,omitempty"`
	Name      string     `json:"name"`
	Object    O          `json:"object,omitempty"`
	LastValid O          `json:"lastValid,omitempty"`
}

// Read returns what a file has, and nothing if there is none. With an error, it still returns what came before the damage.
func Read(path string) ([]graph.Saved, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	objects := map[graph.Ref]graph.Saved{}
	err = readBatches(bufio.NewReader(file), objects)
	return slices.Collect(maps.Values(objects)), err
}

func readBatches(r *bufio.Reader, into map[graph.Ref]graph.Saved) error {
	if first, _ := r.Peek(len(header)); string(first) != header {
		return fmt.Errorf("it does not begin with %q", header)
	}
	_, _ = r.Discard(len(header)) // They are in the buffer.
	var batch []graph.Saved
	for number, sum := 2, crc32.NewIEEE(); ; number++ {
		line, err := r.ReadBytes('\n')
		switch {
		case errors.Is(err, io.EOF) && len(line)+len(batch) == 0:
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("its last write was cut short")
		case err != nil:
			return err
		case bytes.HasPrefix(line, []byte("{")):
			saved, err := decode(line)
			if err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
			sum.Write(line)
			batch = append(batch, saved)
		case string(line) != fmt.Sprintf(commitFormat, sum.Sum32()):
			return fmt.Errorf("line %d: the checksum is wrong", number)
		default:
			for _, saved := range batch {
				if into[saved.Ref] = saved; saved.Object == nil {
					delete(into, saved.Ref)
				}
			}
			batch = nil
			sum.Reset()
		}
	}
}

func decode(line []byte) (saved graph.Saved, err error) {
	var e entry[json.RawMessage]
	if err := json.Unmarshal(line, &e); err != nil {
		return saved, err
	}
	saved.Ref.Kind, saved.Ref.Namespace, saved.Ref.Name = e.Kind, e.Namespace, e.Name
	if saved.Object, err = decodeObject(saved.Ref, e.Object); err == nil {
		saved.LastValid, err = decodeObject(saved.Ref, e.LastValid)
	}
	return saved, err
}

func decodeObject(ref graph.Ref, text json.RawMessage) (graph.Object, error) {
	if text == nil {
		return nil, nil
	}
	// No error quotes the text, which may be a key.
	obj := graph.NewObject(ref.Kind)
	if obj == nil || json.Unmarshal(text, obj) != nil || graph.RefOf(obj) != ref {
		return nil, fmt.Errorf("cannot decode %q", ref)
	}
	return obj, nil
}

// A Writer keeps one file current. Only its owner can read it.
type Writer struct {
	Path string

	file *os.File // nil until Replace has succeeded, and after a failure
	// size is the file's, and firstBatch its size when it was last replaced.
	size, firstBatch int64
}

// CanAppend reports whether changes may be appended. If not, the file must be replaced: it is not open, has grown
// too much, or might keep a key that has been deleted or renewed.
func (w *Writer) CanAppend(changes []graph.Saved) bool {
	return w.file != nil && w.size < 2*w.firstBatch+slack && !slices.ContainsFunc(changes, func(s graph.Saved) bool {
		return s.Ref.Kind == graph.KindSecret
	})
}

// Append does not wait for the disk. What a crash of the machine loses is only the latest changes.
func (w *Writer) Append(changes []graph.Saved) error {
	err := w.write("", changes)
	if err != nil {
		w.Close()
	}
	return err
}

// Replace writes all objects to a new file, which then takes the old one's place in one step.
func (w *Writer) Replace(all []graph.Saved) (err error) {
	w.Close()
	temporary := w.Path + ".new"
	if err := os.MkdirAll(filepath.Dir(w.Path), 0o700); err != nil {
		return err
	}
	_ = os.Remove(temporary) // A crash may have left one. If it cannot be removed, it cannot be created either.
	if w.file, err = os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	if err = errors.Join(w.write(header, all), w.file.Sync()); err == nil {
		err = os.Rename(temporary, w.Path)
	}
	if w.firstBatch = w.size; err != nil {
		w.Close()
		_ = os.Remove(temporary)
	}
	return err
}

func (w *Writer) write(prefix string, batch []graph.Saved) (err error) {
	out, sum := bufio.NewWriter(w.file), crc32.NewIEEE()
	_, _ = out.WriteString(prefix) // Flush returns the first error.
	lines := json.NewEncoder(io.MultiWriter(out, sum))
	for _, s := range batch {
		if err := lines.Encode(entry[graph.Object]{s.Ref.Kind, s.Ref.Namespace, s.Ref.Name, s.Object, s.LastValid}); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, commitFormat, sum.Sum32())
	if err := out.Flush(); err != nil {
		return err
	}
	w.size, err = w.file.Seek(0, io.SeekCurrent)
	return err
}

// Close leaves the file as it is.
func (w *Writer) Close() {
	if w.file != nil {
		w.file.Close()
		w.file = nil
	}
}
