package cli

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
)

func TestSetChangesOnlyWhatItIsTold(t *testing.T) {
	const (
		plain   = `{"source": {"repoURL": "r"}, "destination": {"server": "s"}}`
		several = `{"sources": [{"repoURL": "a"}, {"repoURL": "b"}]}`
		busy    = `{"source": {"kustomize": {"images": ["host:5000/a:1", "b=c:1"]}, "helm": {"parameters": [{"name": "x", "value": "1"}]}},
			"syncPolicy": {"automated": {"prune": true}, "syncOptions": ["A=true", "B=true"]}}`
	)
	for _, tt := range []struct{ spec, flags, want string }{
		{plain, "--revision v2", `{"spec":{"source":{"targetRevision":"v2"}}}`},
		{plain, "--dest-name prod", `{"spec":{"destination":{"name":"prod","server":null}}}`},
		{plain, "--self-heal --sync-policy auto", `{"spec":{"syncPolicy":{"automated":{"selfHeal":true}}}}`},
		{plain, "--self-heal=false --directory-recurse=false", `{}`},
		{plain, "--self-heal", "needs --sync-policy automated"},
		{plain, "-p x", "NAME=VALUE"},
		{busy, "--kustomize-image host:5000/a@sha256:1 --kustomize-image b:2 --kustomize-image host:5000/d", `["host:5000/a@sha256:1","b:2","host:5000/d"]`},
		{busy, "--helm-set-string x=a=b,c", `[{"forceString":true,"name":"x","value":"a=b,c"}]`},
		{busy, "--sync-option A=false --sync-option !B=true --sync-policy manual", `{"automated":null,"syncOptions":["A=false"]}`},
		{several, "--revision v2", "--source-position must be from 1 to 2"},
		{several, "--revision v2 --source-position 2", `[{"repoURL":"a"},{"repoURL":"b","targetRevision":"v2"}]`},
	} {
		cmd, app := &cobra.Command{}, &api.Application{}
		edit := addSpecFlags(cmd)
		if cmd.ParseFlags(strings.Fields(tt.flags)) != nil || json.Unmarshal([]byte(tt.spec), &app.Spec) != nil {
			t.Fatalf("%s cannot be read", tt.flags)
		}
		got, err := patchFor(app, edit.apply)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), tt.want) || tt.want[0] == '{' && strings.HasPrefix(tt.want, `{"spec`) && string(got) != tt.want {
			t.Errorf("%s gives %s, want %s", tt.flags, got, tt.want)
		}
	}
}

func TestSavedTokenGoesOnlyToItsServer(t *testing.T) {
	newHome(t)
	saved := &config{}
	for _, address := range []string{"http://local.test:8080", "https://cd.test/headway"} {
		if err := saved.remember(address, savedServer{Token: "saved"}); err != nil {
			t.Fatal(err)
		}
	}
	for _, tt := range []struct {
		given options
		want  string
	}{
		{options{}, "https://cd.test/headway saved"},
		{options{server: "cd.test", rootPath: "/headway/"}, "https://cd.test/headway saved"},
		{options{server: "local.test:8080", token: "given\n"}, "http://local.test:8080 given"},
		{options{server: "cd.test/headway", plaintext: true}, "http://cd.test/headway "},
		{options{server: "other.test"}, "https://other.test "},
	} {
		c := &client{options: tt.given}
		if err := c.connect(); err != nil || c.address+" "+c.server.Token != tt.want {
			t.Errorf("%+v gives %s %s (%v), want %s", tt.given, c.address, c.server.Token, err, tt.want)
		}
	}
	path, _ := configPath()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the tokens are not private: %v, %v", info, err)
	}
}

func TestWaitEndsWhenItsGoalIsReachedOrLost(t *testing.T) {
	state := func(health api.HealthCode, phase api.OperationPhase) rest.State {
		return rest.State{Sync: api.Synced, Health: health, Operation: &model.Operation{ID: "op", Phase: phase, Message: "the hook failed"}}
	}
	blocked := state(api.Progressing, api.Succeeded)
	blocked.Trouble = &model.Wait{Cause: &model.Cause{Summary: "image not found", Blocker: true}}
	stale, edited := state(api.Healthy, api.Succeeded), state(api.Healthy, api.Succeeded)
	stale.Conditions, edited.Comparing = []api.Condition{{Type: api.ComparisonError, Message: "connection refused"}}, true
	all := goal{synced: true, healthy: true, idle: true}
	for name, tt := range map[string]struct {
		goal   goal
		waited time.Duration
		states []rest.State
		want   string
	}{
		"healthy, but still running":          {all, 0, []rest.State{state(api.Healthy, api.Running)}, "waits"},
		"done":                                {all, 0, []rest.State{state(api.Healthy, api.Running), state(api.Healthy, api.Succeeded)}, "ends"},
		"either health will do":               {goal{healthy: true, suspended: true}, 0, []rest.State{state(api.Suspended, api.Succeeded)}, "ends"},
		"an old failure":                      {all, 0, []rest.State{state(api.Degraded, api.Failed)}, "waits"},
		"a failure while waiting":             {all, 0, []rest.State{state(api.Missing, api.Running), state(api.Missing, api.Failed)}, "the hook failed"},
		"degraded while waiting":              {all, 0, []rest.State{state(api.Progressing, api.Succeeded), state(api.Degraded, api.Succeeded)}, "Degraded"},
		"a blocker that may yet be fixed":     {all, time.Minute, []rest.State{blocked}, "waits"},
		"a blocker that was not":              {all, 2 * blockerPatience, []rest.State{blocked}, "image not found"},
		"a verdict from before git went down": {all, 0, []rest.State{stale}, "waits"},
		"a verdict on another spec":           {goal{healthy: true}, 0, []rest.State{edited}, "waits"},
		"no operation, whatever git says":     {goal{idle: true}, 0, []rest.State{stale}, "ends"},
		"deleted":                             {all, 0, []rest.State{{Gone: true}}, "was deleted"},
	} {
		w, got := &watch{goal: tt.goal, began: time.Now().Add(-tt.waited)}, "waits"
		for _, s := range tt.states {
			if done, err := w.judge(s); err != nil {
				got = err.Error()
			} else if done {
				got = "ends"
			}
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s: %s, want %s", name, got, tt.want)
		}
	}
}

func TestProgressRedrawsOnATerminalAndAppendsElsewhere(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		var out strings.Builder
		p := newProgress(&out, appName{name: "shop"})
		if terminal {
			p.width = func() int { return 60 }
		}
		step := model.Step{Action: model.ActionHook, Ref: model.Ref{Kind: "Job", Name: "migrate"}, Message: "\x1b]0;title\a" + strings.Repeat("x", 100)}
		for _, step.State = range []model.StepState{model.StepPending, model.StepWaiting, model.StepWaiting, model.StepSucceeded, model.StepSucceeded} {
			p.show(rest.State{}, &model.Operation{Phase: api.Running, Attempts: []model.Attempt{{Steps: []model.Step{step}}}})
		}
		p.clear()
		// Play the output as a terminal would: each escape that moves up takes those lines away.
		var screen []string
		for line := range strings.SplitSeq(out.String(), "\n") {
			if up, rest, ok := strings.Cut(line, "A\x1b[J"); ok {
				screen, line = screen[:len(screen)-int(up[len(up)-1]-'0')], rest
			}
			screen = append(screen, line)
		}
		want := map[bool]int{false: 1, true: 0}[terminal]
		if text := strings.Join(screen, "\n"); strings.Count(text, "Waiting") != want || strings.Count(text, "Succeeded") != 1 || strings.ContainsAny(text, "\x1b\a") ||
			!strings.Contains(out.String(), "Waiting") {
			t.Errorf("terminal %v leaves %q", terminal, text)
		}
	}
}

func TestEveryRemedyIsACommandThatParses(t *testing.T) {
	for _, action := range []model.RemedyAction{
		model.RemedySync, model.RemedySyncAnyway, model.RemedyRecreate, model.RemedyRollback, model.RemedyTerminate, model.RemedyRefresh, model.RemedyResume,
		model.RemedyConfirm, model.RemedyDeleteResource, model.RemedyResumeDelete, model.RemedyKeepResources, model.RemedyForceDelete, model.RemedyLogs,
	} {
		verb, flags := commandFor(model.Remedy{Action: action, Ref: model.Ref{Kind: "Pod", Namespace: "shop", Name: "web"}})
		cmd, args, err := rootCommand("").Find(slices.Concat([]string{"app", verb, "shop"}, strings.Fields(flags)))
		if err != nil || cmd.Name() != verb || cmd.ParseFlags(args) != nil || cmd.ValidateArgs(cmd.Flags().Args()) != nil {
			t.Errorf("%s gives: headway app %s shop %s", action, verb, flags)
		}
	}
	if got := shellWord("a;b'c"); got != `'a;b'\''c'` {
		t.Errorf("an odd name is written as %s", got)
	}
}
