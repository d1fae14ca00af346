package buffer

// Queue holds bytes until they are read. The zero Queue is empty, and an empty one holds no memory.
type Queue struct {
	head, tail *Buffer
	offset     int // in head
	length     int
}

// Len returns how many bytes are waiting.
func (q *Queue) Len() int { return q.length }

// Push copies p to the end.
func (q *Queue) Push(p []byte) {
	for q.length += len(p); len(p) > 0; {
		if q.tail == nil || len(q.tail.Bytes) == cap(q.tail.Bytes) {
			q.grow()
		}
		n := min(len(p), cap(q.tail.Bytes)-len(q.tail.Bytes))
		q.tail.Bytes, p = append(q.tail.Bytes, p[:n]...), p[n:]
	}
}

func (q *Queue) grow() {
	pool := smalls
	if q.length > 2*small {
		pool = larges
	}
	added := take(pool)
	if q.tail == nil {
		q.head = added
	} else {
		q.tail.next = added
	}
	q.tail = added
}

// Pop moves as much as it can from the front into p.
func (q *Queue) Pop(p []byte) (moved int) {
	for q.head != nil && moved < len(p) {
		n := copy(p[moved:], q.head.Bytes[q.offset:])
		moved, q.offset, q.length = moved+n, q.offset+n, q.length-n
		if q.offset == len(q.head.Bytes) {
			q.dropHead()
		}
	}
	return moved
}

// Clear empties the queue.
func (q *Queue) Clear() {
	for q.length = 0; q.head != nil; {
		q.dropHead()
	}
}

func (q *Queue) dropHead() {
	head := q.head
	if q.head, q.offset = head.next, 0; q.head == nil {
		q.tail = nil
	}
	head.Release()
}
