package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"headway/syncer/model"
	"headway/test/sandbox/scope"
)

// newHome leaves the command with no saved server and no variable.
func newHome(t *testing.T) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"XDG_CONFIG_HOME", "HEADWAY_SERVER", "HEADWAY_AUTH_TOKEN", "ARGOCD_SERVER", "ARGOCD_AUTH_TOKEN", "ARGOCD_OPTS"} {
		t.Setenv(name, "")
	}
}

func run(t *testing.T, line string) (code int, output string) {
	t.Helper()
	var out strings.Builder
	root := rootCommand("")
	root.SetArgs(strings.Fields(line))
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(t.Context(), root), out.String()
}

func TestMistakesAreNamed(t *testing.T) {
	newHome(t)
	for line, want := range map[string]string{
		"--grpc-web --insecure app list":                      "no server is known",
		"--insecure version":                                  "unknown flag",
		"adopt shop -N team":                                  "no server is known",
		"app get":                                             "usage: headway app get APP",
		"app wait shop --timeout soon":                        "expected seconds",
		"app wait shop --timeout 5m":                          "no server is known",
		"app diff shop --local=":                              "names no directory",
		"backup no/such.db":                                   "write no/such.db",
		"app set shop":                                        "what to change",
		"app sync shop --resource apps/v1:Deployment:web":     "not of the form",
		"app sync shop --resource :Service:shop/":             "not of the form",
		"account generate-token --expires-in 1h30d":           "not a duration",
		"proj role create-token shop ci --expires-in 300000d": "not a duration",
	} {
		if code, out := run(t, line); code == 0 || !strings.Contains(out, want) {
			t.Errorf("%s exits with %d: %s, want %q", line, code, out, want)
		}
	}
}

func TestRefusalOfAProxyDoesNotPassForADeletion(t *testing.T) {
	newHome(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message": "Forbidden"}`, http.StatusForbidden)
	}))
	defer proxy.Close()
	if code, out := run(t, "app wait shop --delete --server "+proxy.URL); code != exitServer {
		t.Errorf("it exits with %d: %s", code, out)
	}
}

func TestLogoutEndsOnlyTheSavedSession(t *testing.T) {
	newHome(t)
	t.Setenv("HEADWAY_AUTH_TOKEN", "of a script")
	ended := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ended <- r.Header.Get("Authorization")
		fmt.Fprint(w, "{}")
	}))
	defer server.Close()
	// This is the file as the first release wrote it.
	text := `{"current": "https://cd.test", "servers": {"` + server.URL + `": {"token": "saved"},
		"https://cd.test": {"token": "kept", "insecure": true, "ca": "PEM", "headers": ["A: b"]}}}`
	path, err := configPath()
	scope.Check(t, err)
	scope.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	scope.Check(t, os.WriteFile(path, []byte(text), 0o600))

	if code, out := run(t, "logout "+server.URL); code != 0 || <-ended != "Bearer saved" {
		t.Errorf("it exits with %d, or ended another session: %s", code, out)
	}
	if code, out := run(t, "logout "+server.URL+"/mistyped"); code != 0 || !strings.Contains(out, "No session") {
		t.Errorf("with no session it exits with %d: %s", code, out)
	}
	want := &config{Current: "https://cd.test", Servers: map[string]savedServer{
		server.URL: {}, "https://cd.test": {Token: "kept", Insecure: true, CA: "PEM", Headers: []string{"A: b"}},
	}}
	if got, err := loadConfig(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("what is saved is %+v (%v)", got, err)
	}
}

func TestEmptyLastCellKeepsTheColumns(t *testing.T) {
	var out strings.Builder
	rows := newTable(&out)
	rows.row("NAME", "HEALTH", "NOTE")
	rows.row("a", "Healthy", "")
	rows.row("b", "Progressing", "pulling")
	if want := "NAME  HEALTH       NOTE\na     Healthy\nb     Progressing  pulling\n"; rows.flush() != nil || out.String() != want {
		t.Errorf("the table is\n%s", &out)
	}
}

func TestSeveralValuesAreSeveralYAMLDocuments(t *testing.T) {
	var out strings.Builder
	output := &format{name: "yaml"}
	for _, name := range []string{"shop", "bank"} {
		scope.Check(t, output.print(&out, map[string]map[string]string{"metadata": {"name": name}}))
	}
	if apps, err := readApps(strings.NewReader(out.String())); len(apps) != 2 {
		t.Errorf("%s is read as %v (%v)", &out, apps, err)
	}
}

func FuzzResourceMeansTheSameToTheServer(f *testing.F) {
	for _, seed := range []string{"apps:Deployment:web", ":Service:shop/web", "rbac.authorization.k8s.io:ClusterRole:/system:view", ":Service:a/b/c", ":Service:shop/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := parseResource(text)
		if err != nil {
			return
		}
		again, err := parseResource(formatResource(ref))
		if sent, _ := model.ParseRef(ref.Key()); err != nil || again != ref || sent != ref {
			t.Errorf("%q is %#v, then %#v (%v), and to the server %#v", text, ref, again, err, sent)
		}
	})
}

func FuzzQuotedWordsAreSplitAsWritten(f *testing.F) {
	f.Add("--header", `Name: "a b"`)
	f.Fuzz(func(t *testing.T, first, second string) {
		// A variable holds no NUL. An empty word is dropped, and there are no escapes.
		if first == "" || second == "" || strings.ContainsAny(first, "\"\x00") || strings.ContainsAny(second, "'\x00") ||
			strings.ToValidUTF8(first+" "+second, "") != first+" "+second {
			return
		}
		if got := splitWords(` "` + first + "\"\t'" + second + "'"); !reflect.DeepEqual(got, []string{first, second}) {
			t.Errorf("%q and %q are split as %q", first, second, got)
		}
	})
}

func TestAnUnknownCommandNamesTheNearest(t *testing.T) {
	for _, args := range [][]string{{"app", "snyc", "shop"}, {"app", "snyc", "shop", "--prune"}} {
		root, said := rootCommand("test"), &strings.Builder{}
		root.SetArgs(args)
		root.SetErr(said)
		if code := execute(t.Context(), root); code == 0 || !strings.Contains(said.String(), `unknown command "snyc" for "headway app"; did you mean sync?`) {
			t.Errorf("%v exits with %d: %s", args, code, said)
		}
	}
}
