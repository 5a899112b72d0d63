package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"headway/web/argo"
)

const sessionPath = "/api/v1/session"

func loginCommand(c *client) *cobra.Command {
	var (
		credentials argo.Credentials
		sso         bool
		port        int
	)
	cmd := &cobra.Command{
		Use: "login [SERVER]", Short: "Sign in to a Headway server, and remember it", Args: arguments(0, 1),
		Example: "  headway login https://headway.example.com --sso\n  headway login http://127.0.0.1:8080 --username admin < password.txt",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				c.options.server = args[0]
			}
			if err := c.connect(); err != nil {
				return err
			}
			var session argo.Token
			if c.server.Token = ""; sso {
				session, err = signInAtProvider(cmd, c, port)
			} else {
				session, err = signInWithPassword(cmd, c, credentials)
			}
			if err != nil {
				return err
			}
			c.server.Token = session.Token
			user, err := userInfo(cmd.Context(), c)
			if err != nil {
				return err
			}
			saved, err := loadConfig()
			if err != nil {
				return err
			}
			if err := saved.remember(c.address, c.server); err != nil {
				return fmt.Errorf("save the session: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Signed in to %s as %s.\n", c.address, oneLine(user.Username))
			return nil
		},
	}
	cmd.Flags().StringVar(&credentials.Username, "username", "", "name of a local account")
	cmd.Flags().StringVar(&credentials.Password, "password", "", "its password; without this flag it is read from the terminal or standard input")
	cmd.Flags().BoolVar(&sso, "sso", false, "sign in at the OIDC provider, in a browser")
	cmd.Flags().IntVar(&port, "sso-port", 8085, "local port that the provider sends the browser back to")
	cmd.MarkFlagsMutuallyExclusive("sso", "username")
	return cmd
}

func userInfo(ctx context.Context, c *client) (argo.UserInfo, error) {
	return call[argo.UserInfo](ctx, c, request{method: http.MethodGet, path: sessionPath + "/userinfo"})
}

func signInWithPassword(cmd *cobra.Command, c *client, given argo.Credentials) (argo.Token, error) {
	person := newPrompt(cmd)
	if err := person.fill(&given.Username, "Username", false); err != nil {
		return argo.Token{}, err
	}
	if err := person.fill(&given.Password, "Password", true); err != nil {
		return argo.Token{}, err
	}
	return call[argo.Token](cmd.Context(), c, request{method: http.MethodPost, path: sessionPath, body: given})
}

func logoutCommand(c *client) *cobra.Command {
	return &cobra.Command{
		Use: "logout [SERVER]", Short: "End the session, and forget its token", Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				c.options.server = args[0]
			}
			if err := c.connect(); err != nil {
				return err
			}
			return signOut(cmd, c)
		},
	}
}

// signOut ends the session that login saved, whatever token a variable holds. It is forgotten even if the server is away.
func signOut(cmd *cobra.Command, c *client) error {
	saved, err := loadConfig()
	if err != nil {
		return err
	}
	server := saved.Servers[c.address]
	if server.Token == "" {
		fmt.Fprintf(cmd.OutOrStdout(), "No session of %s is saved.\n", c.address)
		return nil
	}
	c.server.Token, server.Token = server.Token, ""
	saved.Servers[c.address] = server
	if err := errors.Join(c.do(cmd.Context(), request{method: http.MethodDelete, path: sessionPath}), saved.save()); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Signed out of %s.\n", c.address)
	return nil
}

// prompt asks a person at a terminal, or reads lines that a script pipes in.
type prompt struct {
	cmd   *cobra.Command
	lines *bufio.Reader
	// terminal is the input, if it is one.
	terminal *os.File
}

func newPrompt(cmd *cobra.Command) *prompt {
	return &prompt{cmd: cmd, lines: bufio.NewReader(cmd.InOrStdin()), terminal: asTerminal(cmd.InOrStdin())}
}

// asTerminal returns a reader or a writer as a file if it is a terminal, and else nil.
func asTerminal(stream any) *os.File {
	if file, ok := stream.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// fill asks for a value, unless it has one.
func (p *prompt) fill(value *string, label string, secret bool) error {
	if *value != "" {
		return nil
	}
	read := func() (string, error) { return p.lines.ReadString('\n') }
	if p.terminal != nil {
		fd := int(p.terminal.Fd())
		state, err := term.GetState(fd)
		if err != nil {
			return err
		}
		// After Ctrl-C the read is abandoned, and would leave the echo off.
		defer func() { _ = term.Restore(fd, state) }()
		fmt.Fprint(p.cmd.ErrOrStderr(), label+": ")
		if secret {
			defer fmt.Fprintln(p.cmd.ErrOrStderr())
			read = func() (string, error) {
				text, err := term.ReadPassword(fd)
				return string(text), err
			}
		}
	}
	text, err := unlessInterrupted(p.cmd.Context(), read)
	if *value = strings.TrimRight(text, "\r\n"); *value == "" && (err == nil || errors.Is(err, io.EOF)) {
		return fmt.Errorf("no answer to %q", label)
	} else if *value == "" {
		return err
	}
	return nil
}

// unlessInterrupted runs a read that cannot be cancelled, and stops waiting for it when ctx ends.
func unlessInterrupted(ctx context.Context, read func() (string, error)) (string, error) {
	var (
		text string
		err  error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		text, err = read()
	}()
	select {
	case <-done:
		return text, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// confirm asks for a word to be typed, and fails on any other.
func (p *prompt) confirm(word string) error {
	var answer string
	if err := p.fill(&answer, "Type "+word+" to go on", false); err != nil || strings.TrimSpace(answer) != word {
		return errors.New("not confirmed, so nothing was changed; --yes skips the question")
	}
	return nil
}
