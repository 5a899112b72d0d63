package source

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"golang.org/x/crypto/ssh"

	"headway/syncer/internal/source/sourcetest"
	"headway/test/sandbox/gitserver"
)

// offering is a git host that advertises only these capabilities. It refuses a fetch that uses another, or lacks the demanded one.
func offering(t *testing.T, git *gitserver.Server, capabilities, demanded string) string {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if r.Method == http.MethodPost {
			want, _, _ := strings.Cut(string(body), "\n")
			for _, used := range strings.Fields(want)[2:] {
				if !strings.Contains(capabilities+" ", used+" ") || !strings.Contains(want, demanded) {
					t.Errorf("a host with %q was sent %q", capabilities, want)
				}
			}
			git.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		git.ServeHTTP(answer, r)
		for lines, out := pktline.NewScanner(answer.Body), pktline.NewEncoder(w); lines.Scan(); {
			line := string(lines.Bytes())
			if ref, _, isFirst := strings.Cut(line, "\x00"); isFirst {
				line = ref + "\x00" + capabilities + "\n"
			}
			_ = out.EncodeString(line)
		}
	}))
	t.Cleanup(host.Close)
	return host.URL
}

func TestHostsThatOfferOtherCapabilities(t *testing.T) {
	t.Parallel()
	for name, host := range map[string]struct{ capabilities, demanded string }{
		"Azure DevOps":    {" multi_ack thin-pack side-band side-band-64k no-progress multi_ack_detailed no-done shallow allow-tip-sha1-in-want filter", "multi_ack"},
		"small side-band": {"multi_ack side-band shallow", ""},
		"no side-band":    {"shallow thin-pack", ""},
		"none":            {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			git := gitserver.Start(t, gitserver.Options{NoV2: true})
			repo, text := git.Repo(t, "shop"), strings.Repeat("a line that a delta can copy\n", 200)
			spec := Spec{URL: offering(t, git, host.capabilities, host.demanded) + "/shop.git"}
			old := repo.Commit(files{"f": text + "old"})
			u := newUser(t, startHub(t, Options{}))
			u.access.Refresh = true
			for i := range 3 {
				u.want(spec, "f", repo.Commit(files{"f": fmt.Sprint(text, i)}), fmt.Sprint("\n", i))
			}
			u.want(Spec{URL: spec.URL, Revision: old}, "f", old, "old")
			tagged := repo.Commit(files{"f": text + "tagged"})
			repo.AnnotatedTag("v1")
			u.want(Spec{URL: spec.URL, Revision: "v1"}, "f", tagged, "tagged")
		})
	}
}

func TestHostThatRefusesWhatIsAtHandIsAskedForAll(t *testing.T) {
	t.Parallel()
	git := gitserver.Start(t, gitserver.Options{})
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("have ")) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		git.ServeHTTP(w, r)
	}))
	defer host.Close()
	repo, u := git.Repo(t, "shop"), newUser(t, startHub(t, Options{}))
	u.access.Refresh = true
	for _, text := range []string{"1", "2"} {
		u.want(Spec{URL: host.URL + "/shop.git"}, "f", repo.Commit(files{"f": text}), text)
	}
}

func TestFetchGoesWhereTheListWasRedirected(t *testing.T) {
	t.Parallel()
	git := gitserver.Start(t, gitserver.Options{Username: "ci", Password: marker})
	commit := git.Repo(t, "shop").Commit(files{"f": "1"})
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, ok := strings.CutPrefix(r.URL.EscapedPath(), "/my%2Fteam/shop")
		switch {
		case ok && rest == "/info/refs":
			http.Redirect(w, r, "/my%2Fteam/shop.git/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
		case ok && strings.HasPrefix(rest, ".git/"):
			r.URL.Path = "/shop" + rest
			git.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	defer host.Close()
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repo-creds", "url", host.URL, "username", "ci", "password", marker))
	u.want(Spec{URL: host.URL + "/my%2Fteam/shop"}, "f", commit, "1")
}

func TestAnswersThatHoldNoRefs(t *testing.T) {
	t.Parallel()
	line := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	start, site := line("# service=git-upload-pack\n")+"0000", sourcetest.StartSite(t, "")
	u := newUser(t, startHub(t, Options{}))
	for name, row := range map[string]struct{ answer, want string }{
		"empty":    {start + line(strings.Repeat("0", 40)+" capabilities^{}\x00multi_ack\n") + "0000", "is empty"},
		"sha256":   {start + line(strings.Repeat("a", 64)+" HEAD\x00multi_ack object-format=sha256\n") + "0000", "SHA-256, which is not supported"},
		"sha256v2": {line("version 2\n") + line("object-format=sha256\n") + "0000", "SHA-256, which is not supported"},
		"refusal":  {start + line("ERR the organization requires single sign-on\n"), "it refused: the organization requires"},
		"page":     {"<html>Sign in</html>", "check the URL and the credentials"},
	} {
		site.Put("/"+name+"/info/refs", []byte(row.answer))
		_ = u.wantError(Spec{URL: site.URL + "/" + name}, "f", row.want)
	}
}

func TestSSHHostWithOnlyTheGroupExchange(t *testing.T) {
	t.Parallel()
	repo, server := newGit(t), sourcetest.StartSSH(t, ssh.KeyExchangeDHGEXSHA256)
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repo-creds", "url", server.URL, "sshPrivateKey", server.PrivateKey),
		sourcetest.ConfigMap("argocd-ssh-known-hosts-cm", "ssh_known_hosts", server.KnownHosts))
	u.want(Spec{URL: server.URL + repo.Dir}, "f", repo.Commit(files{"f": "1"}), "1")
}

func TestSSHCommandIsThatOfGit(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]string{
		"git@git.example:v3/org/My%20Project/shop": "'v3/org/My%20Project/shop'",
		"ssh://git@git.example:7999/team/shop.git": "'/team/shop.git'",
		"ssh://git@git.example/~ada/shop":          "'~ada/shop'",
		"git@git.example:it's":                     `'it'\''s'`,
	} {
		if parsed, err := parseURL(address); err != nil || sshCommand(parsed.Path) != "git-upload-pack "+want {
			t.Errorf("%s is %+v, %v; want the path %s", address, parsed, err, want)
		}
	}
}
