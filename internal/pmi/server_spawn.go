package pmi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxSpawn bounds the bytes of one spawn request.
const maxSpawn = 32 << 20

// A spawnRequest gathers the blocks of a spawn, one for each program.
type spawnRequest struct {
	size  int
	block message
	cmds  []Cmd
	port  string
}

// continueSpawn takes one line of a spawn request, and starts the job after the last.
func (s *Server) continueSpawn(rank int, line string) error {
	state := s.ranks[rank]
	if state.spawn == nil {
		state.spawn = &spawnRequest{block: message{}}
	}
	r := state.spawn
	if r.size += len(line); r.size > maxSpawn {
		return fmt.Errorf("a spawn request is longer than %d bytes", maxSpawn)
	}
	if strings.TrimSpace(line) != "endcmd" {
		key, value, _ := strings.Cut(line, "=")
		r.block[key] = value
		return nil
	}
	block := r.block
	r.block = message{}
	if err := r.add(block); err != nil {
		return fmt.Errorf("bad spawn request: %w", err)
	}
	if len(r.cmds) >= block.number("totspawns") {
		state.spawn = nil
		s.startChild(rank, block["id"], r)
	}
	return nil
}

// add appends the program that a block describes.
func (r *spawnRequest) add(block message) error {
	var cmd Cmd
	field := func(key string) string { return block[key] }
	if block["id"] != "" { // Methane's ranks escape the values, and send a whole environment
		field, cmd.Env = block.text, []string{}
	}
	cmd.Path, cmd.N = field("execname"), block.number("nprocs")
	args := block.number("argcnt")
	preputs := block.number("preput_num")
	infos := block.number("info_num")
	if max(args, preputs, infos) > len(block) {
		return errors.New("it counts more fields than it has")
	}
	nth := func(key string, i int) string { return field(key + strconv.Itoa(i)) }
	for i := range args {
		cmd.Args = append(cmd.Args, nth("arg", i+1))
	}
	for i := range preputs {
		if nth("preput_key_", i) == parentKey {
			r.port = nth("preput_val_", i)
		}
	}
	for i := range infos {
		value := nth("info_val_", i)
		switch nth("info_key_", i) {
		case "wdir":
			cmd.Dir = value
		case "host", "hosts":
			cmd.Hosts = append(cmd.Hosts, strings.Split(value, ",")...)
		case "env":
			cmd.Env = append(cmd.Env, value)
		}
	}
	r.cmds = append(r.cmds, cmd)
	return nil
}

// startChild starts a job. With an id, the rank can follow and end it.
func (s *Server) startChild(rank int, id string, r *spawnRequest) {
	children, tag := s.ranks[rank].children, optional("id", id)
	started := func(err error) {
		s.launcher.SendPMI(rank, "cmd=spawn_result"+tag+" "+result(err)+"\n")
	}
	ended := func(why error) {
		s.mu.Lock()
		followed := children[id] != nil
		s.mu.Unlock()
		if followed {
			s.launcher.SendPMI(rank, "cmd=spawn_ended"+tag+" "+result(why)+"\n")
		}
	}

	// Holding the lock keeps ended from running before the child is recorded.
	s.mu.Lock()
	defer s.mu.Unlock()
	kill := s.launcher.Spawn(rank, r.cmds, r.port, started, ended)
	if id != "" {
		children[id] = kill
	}
}
