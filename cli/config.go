package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

// options say which server to call, and as whom.
type options struct {
	server, token, rootPath, caFile string
	insecure, plaintext             bool
	headers                         []string
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.server, "server", "", "URL or host:port of Headway (HEADWAY_SERVER, ARGOCD_SERVER)")
	flags.StringVar(&o.token, "auth-token", "", "token to use in place of the one from login (HEADWAY_AUTH_TOKEN, ARGOCD_AUTH_TOKEN)")
	flags.BoolVar(&o.plaintext, "plaintext", false, "use HTTP for a server that is given with no scheme")
	flags.BoolVar(&o.insecure, "insecure", false, "do not check the server's certificate")
	flags.StringVar(&o.caFile, "server-crt", "", "PEM file of the server's certificate, or of its CA")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, `"Name: value" to add to every request, as for a proxy`)
	flags.StringVar(&o.rootPath, "grpc-web-root-path", "", "the server's base path, if the URL lacks it")
	ignoredFlag(flags, "grpc-web", "")
}

// ignoredFlag accepts a switch that scripts pass to argocd, and that has nothing to switch here.
func ignoredFlag(flags *pflag.FlagSet, name, short string) {
	flags.BoolP(name, short, false, "")
	flags.Lookup(name).Hidden = true
}

// withEnvironment fills in what the command line left open.
func (o options) withEnvironment() (options, error) {
	var extra options
	flags := pflag.NewFlagSet("ARGOCD_OPTS", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	extra.addFlags(flags)
	if err := flags.Parse(splitWords(os.Getenv("ARGOCD_OPTS"))); err != nil {
		return o, fmt.Errorf("ARGOCD_OPTS: %w", err)
	}
	return options{
		server:   cmp.Or(o.server, os.Getenv("HEADWAY_SERVER"), extra.server, os.Getenv("ARGOCD_SERVER")),
		token:    strings.TrimSpace(cmp.Or(o.token, os.Getenv("HEADWAY_AUTH_TOKEN"), extra.token, os.Getenv("ARGOCD_AUTH_TOKEN"))),
		rootPath: cmp.Or(o.rootPath, extra.rootPath), caFile: cmp.Or(o.caFile, extra.caFile),
		insecure: o.insecure || extra.insecure, plaintext: o.plaintext || extra.plaintext,
		headers: append(extra.headers, o.headers...),
	}, nil
}

// splitWords splits at white space outside quotes, and drops the quotes.
func splitWords(text string) []string {
	var quote rune
	marked := strings.Map(func(r rune) rune {
		switch {
		case r == quote:
			quote = 0
			return -1
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
			return -1
		case quote == 0 && strings.ContainsRune(" \t\r\n", r):
			return 0
		}
		return r
	}, text)
	return strings.FieldsFunc(marked, func(r rune) bool { return r == 0 })
}

// address returns the server's URL, with no slash at the end. A bare host means what it meant at login.
func (o options) address(saved *config) (string, error) {
	text := cmp.Or(o.server, saved.Current)
	if text == "" {
		return "", errors.New("no server is known: run headway login URL, or set HEADWAY_SERVER and HEADWAY_AUTH_TOKEN")
	}
	text = strings.TrimRight(text, "/")
	if root := strings.Trim(o.rootPath, "/"); root != "" && !strings.HasSuffix(text, "/"+root) {
		text += "/" + root
	}
	if !strings.Contains(text, "://") {
		_, plain := saved.Servers["http://"+text]
		if _, secure := saved.Servers["https://"+text]; o.plaintext || plain && !secure {
			text = "http://" + text
		} else {
			text = "https://" + text
		}
	}
	if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" ||
		parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", errors.New("the server must be a URL such as https://headway.example.com, or a host:port")
	}
	return text, nil
}

// config is what login remembers. A token is only ever sent to the URL that it is kept under.
type config struct {
	Current string                 `json:"current"`
	Servers map[string]savedServer `json:"servers"`
}

type savedServer struct {
	Token    string   `json:"token,omitempty"`
	Insecure bool     `json:"insecure,omitempty"`
	CA       string   `json:"ca,omitempty"`
	Headers  []string `json:"headers,omitempty"`
}

func configPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "headway", "config.json"), err
}

func loadConfig() (*config, error) {
	c := &config{}
	path, err := configPath()
	if err != nil {
		return c, nil // With no home directory, flags and variables still work.
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, c)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s (remove it and log in again): %w", path, err)
	}
	return c, nil
}

// remember makes address the current server.
func (c *config) remember(address string, server savedServer) error {
	if c.Servers == nil {
		c.Servers = map[string]savedServer{}
	}
	c.Current, c.Servers[address] = address, server
	return c.save()
}

func (c *config) save() error {
	path, err := configPath()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replaceFile(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(c) })
}

// replaceFile writes a private file, and leaves an old one of that name alone unless all went well.
func replaceFile(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".headway-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err)) // The error itself names the temporary file.
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
