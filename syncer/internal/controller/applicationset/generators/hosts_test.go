package generators

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"headway/syncer/internal/config/settings"
)

// serveReplies answers those who have the authorization by the request's URI. A reply may begin with a line that is a header.
func serveReplies(t *testing.T, authorization string, replies map[string]string) string {
	t.Helper()
	replies = maps.Clone(replies) // A request that a failure has canceled may be served after the test has moved on.
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		reply, known := replies[r.RequestURI]
		if header, body, ok := strings.Cut(reply, "\r"); ok {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
			reply = body
		}
		switch {
		case !strings.HasPrefix(r.Header.Get("Authorization"), authorization):
			w.WriteHeader(http.StatusUnauthorized)
		case !known:
			w.WriteHeader(http.StatusNotFound)
		case reply == "limit":
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = io.WriteString(w, reply)
	})
	return url
}

const tokenRef = "{secretName: host, key: token}"

func TestPullRequestsAreReadToTheLastPage(t *testing.T) {
	const (
		cloud  = "/repositories/acme/shop/pullrequests?state=OPEN&pagelen=50"
		center = "/rest/api/1.0/projects/ACME/repos/shop/pull-requests?state=OPEN&limit=100"
		azure  = "/acme/our%20shop/_apis/git/repositories/shop/pullrequests?api-version=6.0&searchCriteria.status=active&$top=100"
		gitea  = "/api/v1/repos/acme/shop/pulls?state=open&limit=100"
	)
	for _, tt := range []struct {
		spec, authorization, item, last string
		pages                           map[string]string
	}{
		{
			"bitbucket: {owner: acme, repo: shop, basicAuth: {username: ci, passwordRef: " + tokenRef + "}", "Basic Y2k6czNjcmV0",
			`{"id": #, "author": {"nickname": "dev"}, "source": {"branch": {"name": "fix"}, "commit": {"hash": "abc"}}, "destination": {"branch": {"name": "main"}}}`,
			cloud + "&page=2", map[string]string{cloud: `{"values": [@1], "next": "https://elsewhere.invalid"}`, cloud + "&page=2": `{"values": [@2]}`},
		},
		{
			"bitbucketServer: {project: ACME, repo: shop, bearerToken: {tokenRef: " + tokenRef + "}", "Bearer s3cret",
			`{"id": #, "author": {"user": {"name": "dev"}}, "fromRef": {"displayId": "fix", "latestCommit": "abc"}, "toRef": {"displayId": "main"}}`,
			center + "&start=7", map[string]string{center: `{"values": [@1], "isLastPage": false, "nextPageStart": 7}`, center + "&start=7": `{"values": [@2], "isLastPage": true}`},
		},
		{
			"azuredevops: {organization: acme, project: our shop, repo: shop, labels: [preview], tokenRef: " + tokenRef, "Basic ",
			`{"pullRequestId": #, "createdBy": {"uniqueName": "dev@example.com"}, "sourceRefName": "refs/heads/fix", "targetRefName": "refs/heads/main",
			"lastMergeSourceCommit": {"commitId": "abc"}, "labels": [{"name": "preview"}]}`,
			azure + "&$skip=3", map[string]string{azure: `{"value": [@1, {"pullRequestId": 9}]}`, azure + "&$skip=2": `{"value": [@2]}`, azure + "&$skip=3": `{"value": []}`},
		},
		{
			"gitea: {owner: acme, repo: shop, tokenRef: " + tokenRef, "Bearer s3cret",
			`{"number": #, "user": {"login": "dev"}, "head": {"ref": "fix", "sha": "abc"}, "base": {"ref": "main"}}`,
			gitea + "&page=2", map[string]string{gitea: "X-Total-Count: 2\r[@1]", gitea + "&page=2": "X-Total-Count: 2\r[@2]"},
		},
	} {
		for uri, page := range tt.pages {
			tt.pages[uri] = strings.NewReplacer("@1", strings.Replace(tt.item, "#", "1", 1), "@2", strings.Replace(tt.item, "#", "2", 1)).Replace(page)
		}
		expand := func() *Expansion {
			set := probe(t, `[{pullRequest: {`+tt.spec+`, api: "`+serveReplies(t, tt.authorization, tt.pages)+`"}}}]`, "pr-{{number}}", "{{author}} {{branch}} {{target_branch}} {{head_sha}}")
			return new(Expander).Expand(t.Context(), tokenEnvironment(t), set)
		}
		expect(t, expand(), "pr-1=dev fix main abc; pr-2=dev fix main abc", "")
		for last, failure := range map[string]string{"limit": "rate limit", "{}": "not a whole page", "X-Total-Count: 2\r[]": "not a whole page"} {
			tt.pages[tt.last] = last
			expect(t, expand(), "", failure)
		}
	}
}

func gitHubOrganization() map[string]string {
	repo := func(id int, name, more string) string {
		return fmt.Sprintf(`{"id": %d, "name": %q, "owner": {"login": "acme"}, "default_branch": "main", "ssh_url": "ssh/%[2]s", "clone_url": "https/%[2]s" %s}`, id, name, more)
	}
	const repos, main = "/api/v3/repos/acme/", `{"name": "main", "commit": {"sha": "0123456789"}}`
	return map[string]string{
		"/api/v3/orgs/acme/repos?per_page=100":        "Link: <x>; rel=\"next\"\r[" + repo(1, "shop", `, "topics": ["deploy", "go"]`) + "," + repo(2, "empty", "") + "]",
		"/api/v3/orgs/acme/repos?per_page=100&page=2": "[" + repo(3, "old", `, "archived": true`) + "]",
		repos + "shop/branches/main":                  main, repos + "old/branches/main": main,
		repos + "shop/branches?per_page=100": "[" + main + `, {"name": "feat/X", "commit": {"sha": "abc"}}]`,
		repos + "old/branches?per_page=100":  "[" + main + "]", repos + "empty/branches?per_page=100": "[]",
		repos + "shop/contents/k8s/prod?ref=feat%2FX": "[]",
	}
}

func TestRepositoriesOfGitHub(t *testing.T) {
	replies := gitHubOrganization()
	expand := func(options, more string) *Expansion {
		url := serveReplies(t, "Bearer s3cret", replies)
		generators := `[{scmProvider: {github: {organization: acme, api: "` + url + `", tokenRef: ` + tokenRef + options + `}` + more + `}}]`
		return new(Expander).Expand(t.Context(), tokenEnvironment(t), probe(t, generators, "{{repository}}-{{branchNormalized}}", "{{url}} {{short_sha_7}} {{repository_id}} {{labels}}."))
	}
	const old, shop, feature = "old-main=ssh/old 0123456 3 .", "shop-main=ssh/shop 0123456 1 deploy,go.", "shop-feat-x=ssh/shop abc 1 deploy,go."
	expect(t, expand("", ""), old+"; "+shop, "")
	expect(t, expand(", excludeArchivedRepos: true", ", cloneProtocol: https"), strings.Replace(shop, "ssh", "https", 1), "")
	expect(t, expand(", allBranches: true", ", filters: [{labelMatch: ^dep}, {repositoryMatch: none}]"), feature+"; "+shop, "")
	expect(t, expand(", allBranches: true", ", filters: [{pathsExist: [k8s/prod/]}, {repositoryMatch: old, branchMatch: main}]"), old+"; "+feature, "")
	expect(t, expand(", allBranches: true", ", filters: [{repositoryMatch: shop}, {pathsDoNotExist: [k8s/prod]}]"), shop, "")
	replies["/api/v3/repos/acme/shop/contents/k8s?ref=main"] = "limit"
	expect(t, expand("", ", filters: [{pathsDoNotExist: [k8s]}]"), "", "rate limit")
	delete(replies, "/api/v3/orgs/acme/repos?per_page=100")
	expect(t, expand("", ""), "", "was not found")
}

func TestRepositoriesOfGitLab(t *testing.T) {
	project := func(id int, name string) string {
		return fmt.Sprintf(`{"id": %d, "path": %q, "namespace": {"full_path": "acme/web"}, "default_branch": "main", "ssh_url_to_repo": "ssh/%[2]s"}`, id, name)
	}
	replies := map[string]string{
		"/api/v4/groups/acme%2Fweb/projects?include_subgroups=true&order_by=id&topic=deploy&with_shared=true&per_page=100": "[" +
			project(1, "file") + "," + project(2, "directory") + "," + project(3, "neither") + `, {"id": 4, "default_branch": null}]`,
		"/api/v4/projects/1/repository/files/k8s%2Fprod?ref=main":                "{}",
		"/api/v4/projects/2/repository/tree?ref=main&per_page=1&path=k8s%2Fprod": "[{}]",
		"/api/v4/projects/3/repository/tree?ref=main&per_page=1&path=k8s%2Fprod": "[]",
	}
	for id := range 3 {
		replies[fmt.Sprintf("/api/v4/projects/%d/repository/branches/main", id+1)] = `{"name": "main", "commit": {"id": "abc"}}`
	}
	generators := `[{scmProvider: {gitlab: {group: acme/web, topic: deploy, includeSubgroups: true, api: "` + serveReplies(t, "", replies) + `"}, filters: [{pathsExist: [k8s/prod]}]}}]`
	expect(t, new(Expander).Expand(t.Context(), newFixture(t), probe(t, generators, "{{repository}}", "{{organization}} {{url}} {{sha}}")),
		"directory=acme/web ssh/directory abc; file=acme/web ssh/file abc", "")
}

func TestGitHubAppSignsInOnlyAtItsOwnHost(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	replies := gitHubOrganization()
	replies["/api/v3/orgs/acme/installation"], replies["/api/v3/app/installations/7/access_tokens"] = `{"id": 7}`, `{"token": "eyJ-of-the-installation"}`
	url := serveReplies(t, "Bearer eyJ", replies)
	other, otherCalls := serve(t, http.NotFound)
	env := newFixture(t)
	env.Templates = []settings.Repository{{SecretName: "app", Project: "shop", Credentials: settings.Credentials{
		GitHubAppID: 1, GitHubAppEnterpriseBaseURL: url + "/api/v3",
		GitHubAppPrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}}}
	for _, tt := range []struct{ project, api, want, failure string }{
		{"shop", "", "old; shop", ""}, {"shop", url, "old; shop", ""}, {"shop", other, "", "set githubAppEnterpriseBaseUrl"}, {"other", "", "", "no repo-creds Secret"},
	} {
		env.Project = tt.project
		set := probe(t, `[{scmProvider: {github: {organization: acme, appSecretName: app, api: "`+tt.api+`"}}}]`, "{{repository}}", "")
		expect(t, new(Expander).Expand(t.Context(), env, set), tt.want, tt.failure)
	}
	if otherCalls.Load() != 0 {
		t.Error("the app's proof went to another server")
	}
}
