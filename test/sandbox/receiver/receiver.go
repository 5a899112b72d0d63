// Package receiver takes notifications on loopback, as a webhook and as an SMTP server.
package receiver

import (
	"io"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"headway/test/sandbox/scope"
)

// Mode is how a Receiver answers.
type Mode int

// The modes.
const (
	Up Mode = iota
	// Down refuses each message.
	Down
	// Hanging never answers a request that comes meanwhile.
	Hanging
)

// Receiver keeps the messages that it has accepted. It is safe for concurrent use.
type Receiver struct {
	// URL takes any request, and SMTP is the host and port of the mail server.
	URL, SMTP string

	mu       sync.Mutex
	mode     Mode
	tries    int
	messages []string
}

// Start runs a Receiver until t ends.
func Start(t scope.T) *Receiver {
	r := &Receiver{}
	ended := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body) // A message that is cut fails whoever looks for it.
		switch r.take(req.Method + " " + req.URL.Path + " " + req.Header.Get("Authorization") + "\n" + string(body)) {
		case Up:
			_, _ = io.WriteString(w, `{"ok": true}`)
		case Down:
			w.WriteHeader(http.StatusForbidden)
		case Hanging:
			select {
			case <-req.Context().Done():
			case <-ended:
			}
		}
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	scope.Check(t, err)
	t.Cleanup(func() {
		close(ended)
		server.Close()
		_ = listener.Close()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serveMail(textproto.NewConn(conn))
		}
	}()
	r.URL, r.SMTP = server.URL, listener.Addr().String()
	return r
}

func (r *Receiver) serveMail(conn *textproto.Conn) {
	defer func() { _ = conn.Close() }()
	for answer := "220 ready"; conn.PrintfLine("%s", answer) == nil; {
		line, err := conn.ReadLine()
		if answer = "250 ok"; err != nil || line == "QUIT" {
			_ = conn.PrintfLine("221 bye")
			return
		}
		if line != "DATA" || conn.PrintfLine("354 go on") != nil {
			continue
		}
		message, err := mail.ReadMessage(conn.DotReader())
		if err != nil {
			return
		}
		body, _ := io.ReadAll(quotedprintable.NewReader(message.Body)) // As above.
		if r.take("MAIL "+message.Header.Get("To")+" "+message.Header.Get("Subject")+"\n"+string(body)) != Up {
			answer = "451 try later"
		}
	}
}

func (r *Receiver) take(message string) Mode {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tries++; r.mode == Up {
		r.messages = append(r.messages, message)
	}
	return r.mode
}

// Set changes how it answers from now on.
func (r *Receiver) Set(mode Mode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mode = mode
}

// Tries counts the messages that it was sent, accepted or not.
func (r *Receiver) Tries() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tries
}

// With returns the accepted messages that hold all the words, in order. A request is
// "METHOD PATH AUTHORIZATION" and a mail "MAIL TO SUBJECT", with the body on the next line.
func (r *Receiver) With(words ...string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.messages), func(message string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(message, word) })
	})
}
