package main

import "time"

// event is a sealed frame that reaches a simulated agent's port or, with no frame, the agent's timer.
type event struct {
	at time.Time
	// serial keeps events of one moment, and so a cable's frames, in order.
	serial uint64
	to     simulatedPort
	frame  []byte
}

// eventQueue is a heap, with the earliest first.
type eventQueue []event

func (q eventQueue) Len() int { return len(q) }

func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q eventQueue) Less(i, j int) bool {
	if q[i].at.Equal(q[j].at) {
		return q[i].serial < q[j].serial
	}
	return q[i].at.Before(q[j].at)
}

func (q *eventQueue) Push(e any) { *q = append(*q, e.(event)) }

func (q *eventQueue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = event{} // Its frame would count as the agents' memory.
	*q = (*q)[:last]
	return e
}
