package buffer

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestQueueIsFirstInFirstOut(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var (
		queue Queue
		model bytes.Buffer
	)
	for range 2000 {
		p := make([]byte, random.IntN(1<<random.IntN(18)))
		switch random.IntN(21) {
		case 0:
			queue.Clear()
			model.Reset()
		case 1, 2, 3, 4, 5, 6, 7, 8, 9:
			_, _ = source.Read(p)
			queue.Push(p)
			model.Write(p)
		default:
			if got := p[:queue.Pop(p)]; !bytes.Equal(got, model.Next(len(p))) {
				t.Fatal("other bytes came out")
			}
		}
		if queue.Len() != model.Len() || (queue.head == nil) != (model.Len() == 0) {
			t.Fatalf("the queue has %d bytes, want %d; it holds memory: %t", queue.Len(), model.Len(), queue.head != nil)
		}
	}
}
