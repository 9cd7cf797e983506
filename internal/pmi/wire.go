package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
)

// PMI-1 is lines of key=value fields, a request and then its reply. Methane's
// server announces itself with the field "methane" in its reply to init, whose
// field "ranks" lists those on the same host. It then takes these additions, in
// which all free text is URL-escaped:
//
//	abort message=M             is answered by abort_ack, unless the rank is killed first
//	barrier_in process=P        sends every value as "cmd=entry" before barrier_out
//	mcmd=spawn with id=N        has escaped values, and its replies carry the id
//	spawn_ended id=N msg=M      tells, unasked, that a process of that job has ended
//	spawn_kill, spawn_release   end that job, or forget it; they have no reply

// MaxLine is the length of the longest line that either end accepts. It leaves
// room for the longest argument that Linux passes, escaped.
const MaxLine = 1 << 20

// Keys that the launcher and the spawning job publish.
const (
	mappingKey = "PMI_process_mapping"
	parentKey  = "PARENT_ROOT_PORT_NAME"
)

// NewScanner returns a scanner of the protocol's lines. It drops a last line that has no
// end, which is what a process leaves if it is killed while it writes.
func NewScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxLine)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) })
	return lines
}

// A message is the fields of a line.
type message map[string]string

// parseMessage ignores words that are not fields: some launchers put spaces in msg.
func parseMessage(line string) message {
	m := message{}
	for field := range strings.FieldsSeq(line) {
		if key, value, ok := strings.Cut(field, "="); ok {
			m[key] = value
		}
	}
	return m
}

// text returns a field that was escaped, or as it stands if it was not.
func (m message) text(key string) string {
	s, err := url.QueryUnescape(m[key])
	if err != nil {
		return m[key]
	}
	return s
}

// number returns a numeric field, or 0.
func (m message) number(key string) int {
	n, _ := strconv.Atoi(m[key])
	return n
}

// err returns the failure that a reply reports, if any.
func (m message) err() error {
	switch rc := m["rc"]; {
	case rc == "" || rc == "0":
		return nil
	case m["msg"] == "":
		return fmt.Errorf("the launcher answered %s with code %s", m["cmd"], rc)
	}
	return errors.New(m.text("msg"))
}

var escape = url.QueryEscape

// optional returns a field to append to a line, or nothing if it has no text.
func optional(key, text string) string {
	if text == "" {
		return ""
	}
	return " " + key + "=" + escape(text)
}

// result returns the fields of a reply that reports err, which may be nil.
func result(err error) string {
	if err == nil {
		return "rc=0"
	}
	return "rc=-1 msg=" + escape(err.Error())
}
