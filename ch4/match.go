package ch4

// A matcher pairs one communicator's messages with its receives, for all transports,
// in constant time however many of either are waiting.
//
// A receive is listed under its pattern. A message can match four patterns, and takes
// the receive that was posted first. An unexpected message is listed under each of
// its patterns, so a receive takes the head of one list. All lists are circular.
type matcher struct {
	posted     index[op]
	wildPosted int // receives with a wildcard
	order      uint64

	waiting  int
	*mailbox // made for the first unexpected message
}

type mailbox struct {
	unexpected index[message]
	arrived    [planes]*message // the wildBoth lists, which need no hashing
	// Most programs use neither of the half-wild patterns, so their lists are built on first use.
	listed [wildnesses]bool

	overflow *overflow // what has come after all of those, in a flood
}

// empty reports whether neither a receive nor a message is waiting.
func (m *matcher) empty() bool {
	return m.waiting == 0 && m.posted.used == 0 && m.posted.only.head == nil
}

func (m *matcher) post(o *op) {
	m.order++
	o.order = m.order
	if o.envelope.wildness() != exact {
		m.wildPosted++
	}
	head := m.posted.only.head
	if head == nil || m.posted.only.key != o.envelope {
		head = m.posted.insert(o.envelope, o)
	}
	if head != nil {
		o.prev, o.next = head.prev, head
		head.prev.next, head.prev = o, o
	} else {
		o.prev, o.next = o, o
	}
}

func (m *matcher) unpost(o *op) {
	head, at := m.posted.find(o.envelope)
	m.unlink(o, head, at)
}

func (m *matcher) unlink(o, head *op, at int) {
	if o.envelope.wildness() != exact {
		m.wildPosted--
	}
	if o.next == o {
		m.posted.replace(at, nil)
		return
	}
	o.prev.next, o.next.prev = o.next, o.prev
	if o == head {
		m.posted.replace(at, o.next)
	}
}

// takePosted removes and returns the first receive that matches a message, or nil.
func (m *matcher) takePosted(e envelope) *op {
	if only := &m.posted.only; only.key == e && only.head != nil { // then nothing else is posted
		o := only.head
		if only.head = nil; o.next != o {
			only.head, o.prev.next, o.next.prev = o.next, o.next, o.prev
		}
		return o
	}
	first, at := m.posted.find(e)
	if m.wildPosted > 0 {
		for _, mask := range wildMasks[wildSource:] {
			if o, place := m.posted.find(e | mask); o != nil && (first == nil || o.order < first.order) {
				first, at = o, place
			}
		}
	}
	if first != nil {
		m.unlink(first, first, at)
	}
	return first
}

// keep stores a message that no receive has matched.
func (m *matcher) keep(msg *message) {
	m.admit()
	m.index(msg)
}

// admit counts another unexpected message.
func (m *matcher) admit() {
	if m.waiting++; m.mailbox == nil {
		m.mailbox = new(mailbox)
	}
}

// index lists a message under its patterns.
func (m *matcher) index(msg *message) {
	m.listed[exact] = true
	for w := range wildBoth {
		if m.listed[w] {
			m.list(msg, w)
		}
	}
	arrived := &m.arrived[msg.envelope.plane()]
	*arrived = msg.enqueue(*arrived, wildBoth)
}

func (m *matcher) list(msg *message, w wildness) {
	msg.append(m.unexpected.insert(msg.envelope|wildMasks[w], msg), w)
}

// peek returns the first unexpected message that matches a pattern, or nil.
func (m *matcher) peek(pattern envelope) *message {
	if m.overflow != nil && m.overflow.searchSteps < 0 {
		m.endOverflow()
	}
	msg := m.lookUp(pattern)
	if msg == nil && m.overflow != nil && pattern.plane() == user {
		return m.overflow.peek(pattern)
	}
	return msg
}

func (m *matcher) lookUp(pattern envelope) *message {
	w := pattern.wildness()
	if w == wildBoth {
		return m.arrived[pattern.plane()]
	}
	if !m.listed[w] {
		m.listed[w] = true
		for _, first := range m.arrived {
			for msg := first; msg != nil; msg = msg.following(first) {
				m.list(msg, w)
			}
		}
	}
	msg, _ := m.unexpected.find(pattern)
	return msg
}

// unexpectedOn returns the unexpected messages of a plane other than the user's.
func (m *matcher) unexpectedOn(plane Plane) (all []*message) {
	if m.waiting == 0 {
		return nil
	}
	first := m.arrived[plane]
	for msg := first; msg != nil; msg = msg.following(first) {
		all = append(all, msg)
	}
	return all
}

// take removes an unexpected message. If that is in the overflow queue, peek has just returned it.
func (m *matcher) take(msg *message) {
	m.waiting--
	if msg.links[wildBoth].next == nil {
		m.overflow.takePeeked()
		return
	}
	for w := range wildBoth {
		if m.listed[w] {
			next := msg.remove(w)
			if head, at := m.unexpected.find(msg.envelope | wildMasks[w]); head == msg {
				m.unexpected.replace(at, next)
			}
		}
	}
	arrived := &m.arrived[msg.envelope.plane()]
	*arrived = msg.dequeue(*arrived, wildBoth)
}

// enqueue is append, and returns the list's head.
func (msg *message) enqueue(head *message, w wildness) *message {
	msg.append(head, w)
	if head == nil {
		return msg
	}
	return head
}

// dequeue is remove, and returns the list's head.
func (msg *message) dequeue(head *message, w wildness) *message {
	next := msg.remove(w)
	if head == msg {
		return next
	}
	return head
}

// append puts msg at the end of the list with the given head, or makes it a list.
func (msg *message) append(head *message, w wildness) {
	if head == nil {
		msg.links[w] = messageLinks{msg, msg}
		return
	}
	last := head.links[w].prev
	msg.links[w] = messageLinks{last, head}
	last.links[w].next, head.links[w].prev = msg, msg
}

// remove takes msg out of a list, and returns its successor if it had company.
func (msg *message) remove(w wildness) *message {
	links := msg.links[w]
	msg.links[w] = messageLinks{}
	if links.next == msg {
		return nil
	}
	links.prev.links[w].next, links.next.links[w].prev = links.next, links.prev
	return links.next
}

// following returns the next message to have arrived, or nil after the last.
func (msg *message) following(first *message) *message {
	if next := msg.links[wildBoth].next; next != first {
		return next
	}
	return nil
}
