package sourcetest

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSHServer runs the real git upload-pack for any path, for the user "git" with one key.
type SSHServer struct {
	// URL has no path. PrivateKey signs in, and KnownHosts is the line that trusts the server.
	URL, PrivateKey, KnownHosts string
	// NoV2 has it skip the variable that asks for version 2 of the protocol.
	NoV2 *atomic.Bool
}

// NewKey makes an SSH key, and gives it in PEM form too.
func NewKey(t testing.TB) (ssh.Signer, string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	return signer, string(pem.EncodeToMemory(block))
}

// StartSSH runs an SSHServer until the test ends. It offers only the key exchanges that are named, if any are.
func StartSSH(t testing.TB, keyExchanges ...string) SSHServer {
	t.Helper()
	host, _ := NewKey(t)
	user, privateKey := NewKey(t)
	config := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if conn.User() != "git" || !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.KeyExchanges = keyExchanges
	config.AddHostKey(host)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	address := listener.Addr().String()
	server := SSHServer{
		URL: "ssh://git@" + address, PrivateKey: privateKey, KnownHosts: knownhosts.Line([]string{address}, host.PublicKey()),
		NoV2: &atomic.Bool{},
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go server.serve(t.Context(), conn, config)
		}
	}()
	return server
}

func (s SSHServer) serve(ctx context.Context, conn net.Conn, config *ssh.ServerConfig) {
	defer func() { _ = conn.Close() }()
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for opening := range channels {
		channel, requests, err := opening.Accept()
		if err != nil {
			return
		}
		var env []string
		for request := range requests {
			var variable struct{ Name, Value string }
			if request.Type == "env" && ssh.Unmarshal(request.Payload, &variable) == nil && variable.Name == "GIT_PROTOCOL" && !s.NoV2.Load() {
				env = append(env, variable.Name+"="+variable.Value)
			}
			var run struct{ Command string }
			if request.Type == "exec" && ssh.Unmarshal(request.Payload, &run) == nil && request.Reply(true, nil) == nil {
				uploadPack(ctx, strings.Trim(strings.TrimPrefix(run.Command, "git-upload-pack "), "'"), env, channel)
				break
			}
		}
		_ = channel.Close()
	}
}

func uploadPack(ctx context.Context, dir string, env []string, channel ssh.Channel) {
	cmd := exec.CommandContext(ctx, "git", "upload-pack", dir)
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1")
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
}
