package generators

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"headway/syncer/api"
)

func serve(t *testing.T, handler http.HandlerFunc) (string, *atomic.Int32) {
	t.Helper()
	calls := &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, calls
}

func tokenEnvironment(t *testing.T) Environment {
	t.Helper()
	return worldOf(t, nil, map[string]map[string]string{"host": {"token": "s3cret\n"}})
}

func gitHubSet(t *testing.T, url, more string) *api.ApplicationSet {
	t.Helper()
	return probe(t, `[{pullRequest: {github: {owner: acme, repo: shop, api: "`+url+`", tokenRef: {secretName: host, key: token}}`+more+`}}]`, "pr-{{number}}", "")
}

func gitHubItem(number int, branch string, labels ...string) string {
	var names []string
	for _, label := range labels {
		names = append(names, fmt.Sprintf(`{"name": %q}`, label))
	}
	return fmt.Sprintf(`{"number": %d, "title": "Fix it", "user": {"login": "dev"}, "labels": [%s],
		"head": {"ref": %q, "sha": "0123456789abcdef"}, "base": {"ref": "main"}}`, number, strings.Join(names, ","), branch)
}

func TestGitHubPullRequests(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v3/repos/acme/shop/pulls" || r.Header.Get("Authorization") != "Bearer s3cret" {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, "[%s,%s,%s]", gitHubItem(1, "feat/New_UI", "preview", "ui"), gitHubItem(2, "feat/x"), gitHubItem(3, "chore", "preview"))
	})
	set := probe(t, `[{pullRequest: {github: {owner: acme, repo: shop, api: "`+url+`", labels: [preview], tokenRef: {secretName: host, key: token}},
        filters: [{branchMatch: ^feat/, targetBranchMatch: main}, {titleMatch: never}], values: {v: "{{.author}}"}}}]`,
		"{{.branch_slug}}-{{.number}}", "{{.head_short_sha}} {{.head_short_sha_7}} {{.target_branch}} {{.labels}} {{.title}} {{.values.v}}")
	expect(t, new(Expander).Expand(t.Context(), tokenEnvironment(t), set), "feat-new-ui-1=01234567 0123456 main [preview ui] Fix it dev", "")
}

func TestRequestThatClosesBetweenPagesHidesNoOther(t *testing.T) {
	var closed atomic.Int32
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(cmp.Or(r.URL.Query().Get("page"), "1"))
		var items []string
		for n := 1 + int(closed.Swap(1)) + (page-1)*pageSize; n <= 150 && len(items) < pageSize; n++ {
			items = append(items, gitHubItem(n, "b"))
		}
		if page == 1 {
			w.Header().Set("Link", `<https://elsewhere.invalid/?page=2>; rel="next"`)
		}
		_, _ = fmt.Fprintf(w, "[%s]", strings.Join(items, ","))
	})
	if x := new(Expander).Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, "")); len(x.Apps) != 150 || x.Failures != nil {
		t.Errorf("%d apps, failures %v; want 150", len(x.Apps), x.Failures)
	}
}

func TestPartialAnswerIsAFailure(t *testing.T) {
	other, otherCalls := serve(t, http.NotFound)
	secondPage := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("page") {
				w.WriteHeader(code)
				return
			}
			w.Header().Set("Link", `<x>; rel="next"`)
			_, _ = fmt.Fprintf(w, "[%s]", gitHubItem(1, "b"))
		}
	}
	reply := func(code int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}
	}
	for want, handler := range map[string]http.HandlerFunc{
		"502 Bad Gateway": secondPage(502),
		"404 Not Found":   secondPage(404),
		"401 Unauthorized (Bad credentials). Check the token": reply(401, `{"message": "Bad credentials"}`),
		"not the JSON that was expected":                      reply(200, "<html>Sign in</html>"),
		"not a whole page of the list":                        reply(200, "null"),
		"which is not followed":                               func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, other, http.StatusFound) },
	} {
		url, _ := serve(t, handler)
		expect(t, new(Expander).Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, ", continueOnRepoNotFoundError: true")), "", want)
	}
	if otherCalls.Load() != 0 {
		t.Error("a redirect took the token to another server")
	}
}

func TestMissingRepository(t *testing.T) {
	url, _ := serve(t, http.NotFound)
	expect(t, new(Expander).Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, "")), "", "the repository was not found")
	expect(t, new(Expander).Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, ", continueOnRepoNotFoundError: true")), "", "")
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), gitHubSet(t, url, ", continueOnRepoNotFoundError: true")), "", "read the token")
}

func TestRateLimitIsObeyed(t *testing.T) {
	reset := strconv.FormatInt(time.Now().Add(20*time.Minute).Unix(), 10)
	tests := []struct {
		code   int
		header map[string]string
		wait   time.Duration
	}{
		{403, map[string]string{"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}, 20 * time.Minute},
		{403, map[string]string{"retry-after": "300", "x-ratelimit-remaining": "7", "x-ratelimit-reset": reset}, 5 * time.Minute},
		{429, map[string]string{"RateLimit-Remaining": "0", "RateLimit-Reset": reset}, 20 * time.Minute},
		{429, nil, time.Minute},
	}
	for _, test := range tests {
		url, calls := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			for key, value := range test.header {
				w.Header().Set(key, value)
			}
			w.WriteHeader(test.code)
		})
		var expander Expander
		expander.Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, ""))
		expander.Forget()
		x := expander.Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, ""))
		expect(t, x, "", "rate limit is used up until")
		if off := time.Until(x.Again) - test.wait; calls.Load() != 1 || off.Abs() > 30*time.Second {
			t.Errorf("%v: %d calls, next in %s; want 1, and %s", test.header, calls.Load(), time.Until(x.Again), test.wait)
		}
	}
}

func TestAnswerIsKeptUntilForgotten(t *testing.T) {
	url, calls := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, "[%s]", gitHubItem(1, "b")) })
	var expander Expander
	for i, want := range []int32{1, 1, 2} {
		if i == 2 {
			expander.Forget()
		}
		x := expander.Expand(t.Context(), tokenEnvironment(t), gitHubSet(t, url, ", requeueAfterSeconds: 600"))
		expect(t, x, "pr-1", "")
		if next := time.Until(x.Again); calls.Load() != want || next > 10*time.Minute || next < 9*time.Minute {
			t.Errorf("run %d: %d calls, next in %s", i, calls.Load(), next)
		}
	}
}

func TestGitLabMergeRequests(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.URL.EscapedPath() != "/api/v4/projects/acme%2Fshop/merge_requests" || query.Get("labels") != "a,b" || query.Get("state") != "opened" {
			http.NotFound(w, r)
			return
		}
		if !query.Has("page") {
			w.Header().Set("X-Next-Page", "2")
		}
		_, _ = fmt.Fprintf(w, `[{"id": 900, "iid": %s, "sha": "abc", "source_branch": "fix", "target_branch": "main", "author": {"username": "dev"}}]`, cmp.Or(query.Get("page"), "1"))
	}))
	defer server.Close()
	env := worldOf(t, nil, map[string]map[string]string{"ca": {"pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}})
	expand := func(trust string) *Expansion {
		generators := `[{pullRequest: {gitlab: {project: acme/shop, api: "` + server.URL + `/", labels: [a, b], pullRequestState: opened` + trust + `}}}]`
		return new(Expander).Expand(t.Context(), env, probe(t, generators, "{{branch}}-{{number}}", "{{author}} {{head_short_sha}}"))
	}
	expect(t, expand(", caRef: {configMapName: ca, key: pem}"), "fix-1=dev abc; fix-2=dev abc", "")
	expect(t, expand(", insecure: true"), "fix-1=dev abc; fix-2=dev abc", "")
	expect(t, expand(""), "", "certificate")
}

func TestPlugin(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ApplicationSetName string
			Input              struct {
				Parameters struct{ Reply json.RawMessage }
			}
		}
		err := json.NewDecoder(r.Body).Decode(&request)
		if err != nil || r.Method != http.MethodPost || r.URL.Path != "/api/v1/getparams.execute" || r.Header.Get("Authorization") != "Bearer s3cret" || request.ApplicationSetName != "shop" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = w.Write(request.Input.Parameters.Reply)
	})
	env := worldOf(t, nil, map[string]map[string]string{
		"named":         {"baseUrl": url + "/", "token": "$host:token"},
		"bare":          {"baseUrl": url, "token": "$plugin.token"},
		"plain":         {"baseUrl": url, "token": "s3cret"},
		"host":          {"token": "s3cret"},
		"argocd-secret": {"plugin.token": "s3cret"},
	})
	const two = `{output: {parameters: [{a: {b: p}}, {a: {b: q}}]}}`
	for _, test := range []struct{ config, reply, name, text, apps, failure string }{
		{"named", two, "{{a.b}}", "", "p; q", ""},
		{"bare", two, "{{.a.b}}", "{{.generator.input.parameters.k}}", "p=v; q=v", ""},
		{"named", `{output: {parameters: []}}`, "a", "", "", ""},
		{"named", `{}`, "a", "", "", "no list of objects in output.parameters"},
		{"plain", two, "a", "", "", "a token of the form $key"},
		{"absent", two, "a", "", "", "absent was not found"},
	} {
		generators := `[{plugin: {configMapRef: {name: ` + test.config + `}, input: {parameters: {k: v, reply: ` + test.reply + `}}}}]`
		expect(t, new(Expander).Expand(t.Context(), env, probe(t, generators, test.name, test.text)), test.apps, test.failure)
	}
}

func TestListsPulls(t *testing.T) {
	for generator, want := range map[string]bool{
		`{pullRequest: {github: {owner: Acme, repo: shop}}}`:                                           true,
		`{pullRequest: {github: {owner: me, repo: shop}}}`:                                             false,
		`{pullRequest: {gitlab: {project: "42"}}}`:                                                     true,
		`{matrix: {generators: [{clusters: {}}, {pullRequest: {github: {owner: a, repo: "{{r}}"}}}]}}`: true,
		`{git: {repoURL: "git@git.test:acme/shop.git"}}`:                                               false,
	} {
		if got := ListsPulls(parseSet(t, "generators: ["+generator+"]").Spec.Generators, []string{"git@git.test:acme/shop.git"}); got != want {
			t.Errorf("%s: %v", generator, got)
		}
	}
}
