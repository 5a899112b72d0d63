package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"
)

// gitSSH is git's protocol over SSH. It uses no agent, and no file of the user that Headway runs as.
type gitSSH struct {
	remote *remote
	dir    string
}

func (g *gitSSH) advertised(ctx context.Context) (found *packp.AdvRefs, err error) {
	err = g.converse(ctx, func(advertised *packp.AdvRefs, _ io.Reader, to io.Writer) error {
		found = advertised
		// This says that nothing is wanted. The server may have gone already.
		_, _ = to.Write(pktline.FlushPkt)
		return nil
	})
	return found, err
}

func (g *gitSSH) exchange(ctx context.Context, _ *capability.List, w wish, read answerFunc) error {
	return g.converse(ctx, func(advertised *packp.AdvRefs, from io.Reader, to io.Writer) error {
		req, body, err := w.encode(advertised.Capabilities)
		if err != nil {
			return err
		}
		if _, err := body.WriteTo(to); err != nil {
			return fmt.Errorf("it refused the fetch: %w", err)
		}
		return read(req, from)
	})
}

func (g *gitSSH) converse(ctx context.Context, talk func(advertised *packp.AdvRefs, from io.Reader, to io.Writer) error) error {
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
	to, errTo := session.StdinPipe()
	from, errFrom := session.StdoutPipe()
	complaints, errComplaints := session.StderrPipe()
	if err := errors.Join(errTo, errFrom, errComplaints, session.Start(sshCommand(g.remote.url.Path))); err != nil {
		return err
	}
	from = watched(ctx, from)
	advertised, err := readRefs(from)
	if err != nil {
		_ = to.Close()
		if text, _ := io.ReadAll(io.LimitReader(complaints, 300)); len(text) > 0 {
			return fmt.Errorf("it refused: %s", strings.Join(strings.Fields(string(text)), " "))
		}
		return err
	}
	return talk(advertised, from, to)
}

// sshCommand is the one that git sends, in which a path that begins at a user's home has no slash before it.
func sshCommand(path string) string {
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return uploadPack + " '" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

func (g *gitSSH) handshakeError(err error) error {
	switch {
	case knownhosts.IsHostKeyChanged(err):
		return errors.New("its host key is not the one in argocd-ssh-known-hosts-cm; find out why before you change that")
	case knownhosts.IsHostUnknown(err):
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
	known, err := g.knownHosts()
	if err != nil {
		return nil, fmt.Errorf("read argocd-ssh-known-hosts-cm: %w", err)
	}
	// A host has keys of several types, and must be asked for one that is known.
	config.HostKeyCallback, config.HostKeyAlgorithms = known.HostKeyCallback(), known.HostKeyAlgorithms(g.remote.hostPort())
	return config, nil
}

// knownHosts goes through a file, which is all that the library reads.
func (g *gitSSH) knownHosts() (*knownhosts.HostKeyDB, error) {
	file, err := createTemp(g.dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(g.remote.knownHosts)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), file.Name()+":", "line "))
	}
	return known, nil
}
