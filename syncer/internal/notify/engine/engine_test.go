package engine

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/sandbox/receiver"
)

func configOf(data map[string]string) *Config {
	return &Config{Digest: fmt.Sprint(data), Data: data, Secret: map[string][]byte{"token": []byte("s3cret value")}}
}

func TestTemplatesHaveArgoCDsFunctions(t *testing.T) {
	subject := &Subject{App: []byte(`{"metadata": {"name": "shop", "generation": 10000000}, "status": {"operationState": {"operation": {"info": [{"name": "ticket", "value": "OPS-1"}]}}}}`)}
	ask := func(_ context.Context, q Question) Answer {
		return Answer{
			Question: q, Metadata: model.CommitDetails{Author: "author of " + q.Commit}, Overrides: []api.HelmParameter{{Name: "tag", Value: "own"}},
			Details: model.SourceDetails{Helm: &model.HelmDetails{Name: "chart", Parameters: []api.HelmParameter{{Name: "tag", Value: "default"}}}},
		}
	}
	templates := map[string]string{
		`{{.app.metadata.generation}} {{.serviceType}} {{.recipient}} {{printf "%s" .secrets.token}}`:                       "10000000 hook them s3cret value",
		`{{call .repo.RepoURLToHTTPS "git@git.example.com:acme/shop.git"}}`:                                                 "https://git.example.com/acme/shop.git",
		`{{call .repo.FullNameByRepoURL "https://git.example.com/acme/shop.git"}} {{call .repo.QueryEscape "a/b"}}`:         "acme/shop a%2Fb",
		`{{(call .repo.GetCommitMetadata "a").Author}}, {{(call .repo.GetCommitMetadata "b").Author}}`:                      "author of a, author of b",
		`{{with (call .repo.GetAppDetails).Helm}}{{.Name}} {{.HelmAppSpec.Name}} {{.GetParameterValueByName "tag"}}{{end}}`: "chart chart own",
		`{{((call .time.Parse "2026-01-02T03:04:05Z").Add .time.Hour).Format .time.Kitchen}}`:                               "4:04AM",
		`{{call .strings.ReplaceAll (call .strings.ToLower "A-B") "-" "+"}} {{call .sync.GetInfoItem .app "ticket"}}`:       "a+b OPS-1",
	}
	to, sender := receiver.Start(t), NewSender(false)
	for template, want := range templates {
		config := configOf(map[string]string{"service.webhook.hook": "url: " + to.URL, "template.t": "message: |-\n  " + template})
		if err := sender.Send(t.Context(), config, subject, []string{"t"}, Destination{"hook", "them"}, ask); err != nil || len(to.With("\n"+want)) != 1 {
			t.Errorf("%s: %v; want %q once in %q", template, err, want, to.With())
		}
	}
}

func TestACauseIsNoMarkupAndNoMention(t *testing.T) {
	to, sender := receiver.Start(t), NewSender(false)
	host, port, _ := net.SplitHostPort(to.SMTP)
	config := configOf(map[string]string{
		"service.mattermost": "{apiURL: '" + to.URL + "', token: $token}", "service.webhook.hook": "url: " + to.URL + "/hook",
		"service.email": fmt.Sprintf("{host: %s, port: %s, from: a@example.com, html: true}", host, port),
	})
	subject := &Subject{App: []byte(`{"metadata": {"name": "shop"}, "spec": {}}`), Facts: Facts{Stuck: &Stuck{Text: "``` <!channel> \""}}}
	for service, want := range map[string]string{"mattermost": "```\\n''' ", "hook": "```\\n''' ‹!channel> \\\"\\n```", "email": "<pre>``` &lt;!channel&gt; &#34;</pre>"} {
		if err := sender.Send(t.Context(), config, subject, []string{"app-stuck"}, Destination{service, "b@example.com"}, nil); err != nil || len(to.With(want)) == 0 {
			t.Errorf("%s: %v; want %q in %q", service, err, want, to.With())
		}
	}
}

func TestAnErrorHoldsNoSecret(t *testing.T) {
	s := &settings{config: configOf(nil)}
	for text, want := range map[string]string{
		"request to {{\"key\": \"czNjcmV0\"}\n POST https://h/x hook} has failed with error code 500 : no": "it answered 500 : no",
		`Post "https://user:pass@chat.example.com/services/T0/secret?x=1": EOF`:                            `Post "https://chat.example.com": EOF`,
		"token s3cret value, or s3cret+value, is wrong":                                                    "token ++++++++, or ++++++++, is wrong",
	} {
		if got := s.scrub(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}

func TestAKeyIsTheOneThatArgoCDRemembers(t *testing.T) {
	config := configOf(map[string]string{
		"service.webhook.hook": "url: http://127.0.0.1:1", "defaultTriggers": "[on-created]", "template.t": "{}",
		"trigger.on-created": "\ufeff- {when: 'true', oncePer: app.metadata.name, send: [t]}\r\n",
	})
	subject := &Subject{App: []byte(`{"metadata": {"name": "shop", "annotations": {"team": "web", "notifications.argoproj.io/subscribe.hook": "a; b"}}}`)}
	got, err := Evaluate(t.Context(), config, "shop", subject, false, nil)
	var keys []string
	for _, c := range got.Conditions {
		keys = append(keys, c.Key)
	}
	// The middle is the SHA-1 of "true".
	if want := "shop:on-created:[0].X_5TO4MPCKAyY0ipFgr6_IraRNs:hook:"; err != nil || len(got.Problems) > 0 || strings.Join(keys, " ") != want+"a "+want+"b" {
		t.Errorf("got %+v, %v", got, err)
	}
}
