package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

const (
	uploadPack = "git-upload-pack"
	gitAgent   = "git/2.0 (headway)"
)

// Azure DevOps and sign-on proxies answer bad credentials with a sign-in page.
var (
	errNotGit = errors.New("it does not answer as a git repository does; check the URL and the credentials")
	errSHA256 = errors.New("it names its objects by SHA-256, which is not supported")
)

// gitWire carries git's protocol. go-git's own transports speak no version 2, and cannot ask for a thin pack,
// without which a server answers each shallow fetch with the whole tree again.
type gitWire interface {
	// converse has talk take the server's greeting and ask one thing. A wire that has no connection
	// to greet on uses known, if that is set. Version 2 is offered only if v2 is set.
	converse(ctx context.Context, known *greeting, v2 bool, talk func(*greeting, askFunc) error) error
}

// askFunc sends a request, and has read take the answer.
type askFunc func(request []byte, read func(answer io.Reader) error) error

// greeting is what a server says first.
type greeting struct {
	v2 bool
	// commands are those of version 2, with their features.
	commands map[string][]string
	// Version 0 has capabilities, and all refs whether or not they are wanted.
	capabilities *capability.List
	refs         *refs
}

// fetchRequest is what a fetch asks for. If it is shallow, neither wants nor haves include their history.
type fetchRequest struct {
	wants, haves         []plumbing.Hash
	shallow, commitsOnly bool
}

// gitClient lists and fetches, in version 2 of the protocol where the host has it.
type gitClient struct {
	wire gitWire
	// last is the greeting of the last list that worked, without its refs.
	last atomic.Pointer[greeting]
}

// list returns at least the refs that begin with one of prefixes, or all of them if there are no prefixes.
func (c *gitClient) list(ctx context.Context, prefixes []string) (listed *refs, err error) {
	spokeV2 := false
	talk := func(hello *greeting, ask askFunc) (err error) {
		if listed, spokeV2 = hello.refs, hello.v2; hello.v2 {
			listed, err = listV2(ask, prefixes)
		}
		if err == nil {
			c.last.Store(&greeting{v2: hello.v2, commands: hello.commands, capabilities: hello.capabilities})
		}
		return err
	}
	err = c.wire.converse(ctx, nil, true, talk)
	if err != nil && spokeV2 && !isFinal(err) && ctx.Err() == nil {
		// Some proxies pass the version on for one request and not for the next.
		err = c.wire.converse(ctx, nil, false, talk)
	}
	return listed, err
}

// fetch has read take a pack. A list must have worked before.
func (c *gitClient) fetch(ctx context.Context, req fetchRequest, read func(pack io.Reader) error) error {
	known := c.last.Load()
	return c.wire.converse(ctx, known, known.v2, func(hello *greeting, ask askFunc) error {
		if hello.v2 {
			return fetchV2(hello, ask, req, read)
		}
		return fetchV0(hello, ask, req, read)
	})
}

// canFilter says whether the host can send commits without their files.
func (c *gitClient) canFilter() bool { return c.last.Load().canFetch("filter") }

func readGreeting(from io.Reader) (*greeting, error) {
	// The start is read twice if it turns out to be of version 0.
	var start bytes.Buffer
	packets := io.TeeReader(from, &start)
	line, err := readLine(packets)
	if err == nil && strings.HasPrefix(line, "# service=") {
		if _, err = readLine(packets); errors.Is(err, errEndOfSection) {
			line, err = readLine(packets)
		}
	}
	if err == nil && line == "version 2" {
		return readGreetingV2(from)
	}
	return readGreetingV0(io.MultiReader(&start, from))
}

// errEndOfSection stands for a flush packet, or for a delimiter.
var errEndOfSection = errors.New("its answer ended early")

// readPacket reads one pkt-line into buffer, which it grows as needed.
func readPacket(from io.Reader, buffer []byte) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err != nil {
		return nil, errNotGit
	}
	if size < uint64(len(head)) {
		return nil, errEndOfSection
	}
	packet := slices.Grow(buffer[:0], int(size))[:int(size)-len(head)]
	if _, err := io.ReadFull(from, packet); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	if text, ok := bytes.CutPrefix(packet, []byte("ERR ")); ok {
		return nil, errors.New("it refused: " + cut(string(text)))
	}
	return packet, nil
}

func readLine(from io.Reader) (string, error) {
	packet, err := readPacket(from, nil)
	return strings.TrimSuffix(string(packet), "\n"), err
}

func appendLine(request []byte, line string) []byte {
	return fmt.Appendf(request, "%04x%s\n", 4+len(line)+1, line)
}

// sideBand reads the pack out of packets that also carry progress and errors.
type sideBand struct {
	from         io.Reader
	packet, left []byte
}

func newSideBand(from io.Reader) *sideBand { return &sideBand{from: bufio.NewReader(from)} }

func (s *sideBand) Read(p []byte) (int, error) {
	const data, failure = 1, 3
	for len(s.left) == 0 {
		var err error
		switch s.packet, err = readPacket(s.from, s.packet); {
		case errors.Is(err, errEndOfSection):
			return 0, io.EOF
		case err != nil:
			return 0, err
		case len(s.packet) == 0:
		case s.packet[0] == data:
			s.left = s.packet[1:]
		case s.packet[0] == failure:
			return 0, errors.New("it failed: " + cut(string(s.packet[1:])))
		}
	}
	n := copy(p, s.left)
	s.left = s.left[n:]
	return n, nil
}
