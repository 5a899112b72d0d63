package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/net/proxy"
)

// gitSSH is git's protocol over SSH. It uses no agent, and no file of the user that Headway runs as.
type gitSSH struct{ remote *remote }

func (g *gitSSH) converse(ctx context.Context, _ *greeting, v2 bool, talk func(*greeting, askFunc) error) error {
	config, err := g.config()
	if err != nil {
		return err
	}
	conn, err := g.dial(ctx)
	if err != nil {
		return connectionError(err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	secured, channels, requests, err := ssh.NewClientConn(conn, g.remote.hostPort(), config)
	if err != nil {
		return g.handshakeError(err)
	}
	session, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return err
	}
	if v2 {
		// As OpenSSH does, this waits for no reply. A host that passes it over speaks version 0.
		_, _ = session.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{"GIT_PROTOCOL", "version=2"}))
	}
	to, errTo := session.StdinPipe()
	from, errFrom := session.StdoutPipe()
	complaints, errComplaints := session.StderrPipe()
	if err := errors.Join(errTo, errFrom, errComplaints, session.Start(sshCommand(g.remote.url.Path))); err != nil {
		return err
	}
	from = watched(ctx, from)
	hello, err := readGreeting(from)
	if err != nil {
		_ = to.Close()
		if text, _ := io.ReadAll(io.LimitReader(complaints, 300)); len(text) > 0 {
			return fmt.Errorf("it refused: %s", strings.Join(strings.Fields(string(text)), " "))
		}
		return err
	}
	// This says that nothing more is wanted. The server may have gone already.
	defer func() { _, _ = io.WriteString(to, flushPacket) }()
	return talk(hello, func(request []byte, read func(io.Reader) error) error {
		if _, err := to.Write(request); err != nil {
			return fmt.Errorf("it refused the request: %w", err)
		}
		return read(from)
	})
}

// sshCommand is the one that git sends, in which a path that begins at a user's home has no slash before it.
func sshCommand(path string) string {
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return uploadPack + " '" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

func (g *gitSSH) handshakeError(err error) error {
	refusal, isHostKey := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case isHostKey && len(refusal.Want) > 0:
		return errors.New("its host key is not the one in argocd-ssh-known-hosts-cm; find out why before you change that")
	case isHostKey:
		return fmt.Errorf("its host key is unknown; add that of %s to argocd-ssh-known-hosts-cm", knownhosts.Normalize(g.remote.hostPort()))
	case strings.Contains(err.Error(), "unable to authenticate"):
		return errors.New("authentication failed: it did not accept the SSH key; check sshPrivateKey in its Secret")
	}
	return connectionError(err)
}

func (g *gitSSH) dial(ctx context.Context) (net.Conn, error) {
	address := g.remote.hostPort()
	if g.remote.config.Proxy == "" {
		return dialer().DialContext(ctx, "tcp", address)
	}
	through, err := g.remote.proxy()(&url.URL{Scheme: "https", Host: address})
	if err != nil {
		return nil, errors.New("the proxy in its Secret is not a URL")
	}
	if through == nil {
		return dialer().DialContext(ctx, "tcp", address)
	}
	socks, _ := proxy.FromURL(through, dialer())
	if socks, ok := socks.(proxy.ContextDialer); ok {
		return socks.DialContext(ctx, "tcp", address)
	}
	return nil, errors.New("the proxy for an SSH repository must be a socks5 URL")
}

func (g *gitSSH) config() (*ssh.ClientConfig, error) {
	repo := g.remote.config
	if repo.SSHPrivateKey == "" {
		return nil, errors.New("it needs an SSH key; add a repository Secret with sshPrivateKey")
	}
	signer, err := ssh.ParsePrivateKey([]byte(repo.SSHPrivateKey))
	if err != nil {
		return nil, fmt.Errorf("sshPrivateKey cannot be used: %w", err)
	}
	config := &ssh.ClientConfig{User: g.remote.url.User.Username(), Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}}
	// The library's defaults lack the group exchange, which some hosts offer as their only strong one.
	config.KeyExchanges = append(ssh.SupportedAlgorithms().KeyExchanges, ssh.InsecureKeyExchangeDH14SHA1)
	if repo.Insecure || repo.InsecureIgnoreHostKey {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey() // The repository's Secret asks for this.
		return config, nil
	}
	if err := trustHost(config, g.remote.knownHosts, g.remote.hostPort()); err != nil {
		return nil, fmt.Errorf("read argocd-ssh-known-hosts-cm: %w", err)
	}
	return config, nil
}
