package simulate

type entry struct {
	key float64
	id  int32
}

// queue is a heap with the least key first. container/heap would allocate for each of tens of millions of entries.
type queue []entry

func (q *queue) push(e entry) {
	*q = append(*q, e)
	for heap, i := *q, len(*q)-1; i > 0 && heap[i].key < heap[(i-1)/2].key; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
}

func (q *queue) pop() entry {
	heap := *q
	last := len(*q) - 1
	least := heap[0]
	heap[0] = heap[last]
	*q = heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && heap[child+1].key < heap[child].key {
			child++
		}
		if heap[i].key <= heap[child].key {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
	return least
}
