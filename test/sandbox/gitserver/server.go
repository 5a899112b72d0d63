// Package gitserver serves git repositories on loopback, over smart HTTP by way of the real
// `git http-backend`, and makes commits in them.
package gitserver

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"headway/test/sandbox/scope"
)

// Options change how a server is reached. The zero value is plain HTTP, open to all.
type Options struct {
	// Username and Password, if either is set, are demanded as basic authentication.
	Username, Password string
	// TLS serves HTTPS, with the certificate in Server.CA.
	TLS bool
	// NoV2 speaks only version 0 of git's protocol, as Azure DevOps does.
	NoV2 bool
}

// Server is a running git host.
type Server struct {
	// URL is the address of the host, with no path.
	URL string
	// CA is the PEM certificate to trust, when the server uses TLS.
	CA []byte

	root    string
	options Options
	backend http.Handler

	mu       sync.Mutex
	requests map[string]Requests // by repository name
}

// Requests counts what clients have asked of a repository.
type Requests struct {
	Lists   int // requests for its refs
	Fetches int // requests for objects
}

// Start runs a server until t ends.
func Start(t scope.T, options Options) *Server {
	t.Helper()
	git, err := exec.LookPath("git")
	scope.Check(t, err)
	s := &Server{root: t.TempDir(), options: options, requests: map[string]Requests{}}
	quiet := log.New(io.Discard, "", 0)
	s.backend = &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Dir: s.root, Logger: quiet, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + s.root, "GIT_HTTP_EXPORT_ALL=1"}, noUserConfig...),
	}
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = quiet
	if options.TLS {
		server.StartTLS()
		s.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	} else {
		server.Start()
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.options.Username != "" || s.options.Password != "" {
		if user, password, _ := r.BasicAuth(); user != s.options.Username || password != s.options.Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "authentication required", http.StatusUnauthorized)
			return
		}
	}
	if s.options.NoV2 {
		r.Header.Del("Git-Protocol")
	}
	// In version 2, a list goes on with a request to the address of a fetch.
	if !IsListV2(r) {
		s.count(r.URL.Path)
	}
	s.backend.ServeHTTP(w, r)
}

// IsListV2 says whether r asks for refs in version 2 of the protocol. Its body can still be read.
func IsListV2(r *http.Request) bool {
	body, _ := io.ReadAll(r.Body) // A body that is cut short fails in git.
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("command=ls-refs"))
}

func (s *Server) count(path string) {
	path, list := strings.CutSuffix(path, "/info/refs")
	path, fetch := strings.CutSuffix(path, "/git-upload-pack")
	name := strings.TrimSuffix(strings.Trim(path, "/"), ".git")
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests[name]
	if list {
		requests.Lists++
	} else if fetch {
		requests.Fetches++
	}
	s.requests[name] = requests
}

// Repo makes an empty repository, whose default branch is main. The name may hold slashes.
func (s *Server) Repo(t scope.T, name string) *Repo {
	t.Helper()
	r := &Repo{
		URL: s.URL + "/" + name + ".git", Dir: filepath.Join(s.root, name+".git"),
		t: t, server: s, name: name, branch: "main",
	}
	r.create()
	return r
}
