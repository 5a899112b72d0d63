package auth

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

// external returns a user of the provider, under argocd-rbac-cm's keys.
func external(t *testing.T, rbac map[string]string, subject string, groups ...string) *Identity {
	t.Helper()
	project := &api.AppProject{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: api.ProjectSpec{Roles: []api.ProjectRole{{
		Name: "dev", Groups: []string{"shop-devs"},
		Policies: []string{"p, proj:shop:dev, *, *, *, allow", "p, role:readonly, *, *, *, allow",
			"p, proj:shop:dev, logs, get, *, allow\np, proj:shop:dev, logs, get, shop/vault, deny\n"},
	}}}}
	s := parseSettings(&model.Access{RBAC: rbac, Config: map[string]string{"oidc.config": "{issuer: idp, clientID: c}"}, Projects: []*api.AppProject{project}})
	id := &Identity{settings: s, authority: New(nil, nil, slog.New(slog.DiscardHandler))}
	c := newClaims(issuerSSO, subject, 0)
	c.Provider, c.Name, c.Groups = "idp", subject, groups
	if err := id.becomeExternal(c); err != nil {
		t.Fatal(err)
	}
	id.grants = append(id.grants, s.policy.grant(s.policy.defaultRole))
	return id
}

func TestPolicy(t *testing.T) {
	const team = `
		# A comment, and a role within a role.
		p, role:dev, applications, *, shop/*, allow
		p, role:dev, applications, delete, shop/prod-*, deny
		g, role:lead, role:dev
		g, role:dev, role:lead
		g, "Dev, Shop", role:lead
		g, ada, role:dev
		p, loose, applications, get, */*, allow
		p, role:cleaner, applications, delete*, */*, allow
		g, cleaners, role:cleaner`
	csv := func(text string) map[string]string { return map[string]string{"policy.csv": text} }
	regex := func(text string) map[string]string {
		return map[string]string{"policy.csv": text, "policy.matchMode": "regex"}
	}
	pod := model.Ref{Kind: "Pod", Namespace: "shop", Name: "web"}
	for _, tt := range []struct {
		name   string
		rbac   map[string]string
		who    []string
		p      Permission
		object string
		want   bool
	}{
		{"a user's role", csv(team), []string{"ada"}, Sync, "shop/web", true},
		{"another project", csv(team), []string{"ada"}, Sync, "shop-two/web", false},
		{"a star crosses the namespace", csv(team), []string{"ada"}, Sync, "shop/team/web", true},
		{"deny beats allow", csv(team), []string{"ada"}, Delete, "shop/prod-db", false},
		{"a quoted group, through a cycle of roles", csv(team), []string{"x", "Dev, Shop"}, Sync, "shop/web", true},
		{"each group is tried alone", csv(team), []string{"ada", "cleaners"}, Delete, "shop/prod-db", true},
		{"a group with no g line", csv(team), []string{"x", "loose"}, Get, "shop/web", false},
		{"a user with no g line", csv(team), []string{"loose"}, Get, "shop/web", true},
		{"logs are apart", csv(team), []string{"ada"}, Logs, "shop/web", false},
		{"no form of delete gives force", csv(team), []string{"x", "cleaners"}, ForceDelete, "shop/web", false},
		{"delete is not delete of an object", csv("p, x, applications, delete, */*, allow"), []string{"x"}, DeleteResource(pod), "shop/web", false},
		{"delete of pods", csv("p, x, applications, delete/*/Pod/*/*, */*, allow"), []string{"x"}, DeleteResource(pod), "shop/web", true},
		{"no deny overrides the default role", map[string]string{"policy.default": "role:readonly", "policy.csv": "p, x, *, *, *, deny"}, []string{"x"}, Get, "a/b", true},
		{"read-only changes nothing", csv("g, x, role:readonly"), []string{"x"}, Sync, "shop/web", false},
		{"read-only exports nothing", csv("g, x, role:readonly"), []string{"x"}, ExportSystem, "*", false},
		{"a further key", map[string]string{"policy.team.csv": "g, x, role:admin"}, []string{"x"}, ForceDelete, "a/b", true},
		{"as saved on Windows", csv("\ufeffg, x, role:admin \r\n\r\n"), []string{"x"}, Sync, "a/b", true},
		{"regex mode", regex("p, x, applications, get|sync, ^shop/w.b$, allow"), []string{"x"}, Sync, "shop/web", true},
		{"regex mode keeps the built-in roles", regex("g, x, role:admin"), []string{"x"}, Sync, "a/b", true},
		{"in regex mode too, delete gives no force", regex("p, x, applications, get|delete, .*, allow"), []string{"x"}, ForceDelete, "a/b", false},
		{"a regex for every action gives force", regex("p, x, applications, .*, .*, allow"), []string{"x"}, ForceDelete, "a/b", true},
		{"a space after a quote hides no deny", csv(`p, "x" , *, delete, *, deny` + "\ng, x, role:admin"), []string{"x"}, Delete, "a/b", false},
		{"a role's policy of two lines", nil, []string{"x", "shop-devs"}, Logs, "shop/vault", false},
		{"the provider's admin is nobody", nil, []string{"admin", "admin", "role:admin", "proj:shop:dev"}, Get, "shop/web", false},
		{"a project's role", nil, []string{"x", "shop-devs"}, Sync, "shop/web", true},
		{"a project's role reads its project", nil, []string{"x", "shop-devs"}, GetProject, "shop", true},
		{"a project's role stays inside", nil, []string{"x", "shop-devs"}, Get, "bank/web", false},
		{"a project's role makes no tokens", nil, []string{"x", "shop-devs"}, UpdateProject, "shop", false},
		{"a project's role has no accounts", nil, []string{"x", "shop-devs"}, UpdateAccount, "shop", false},
		{"a bad allow line is skipped", csv("p, x, applications, [, */*, allow\ng, x, role:admin"), []string{"x"}, Sync, "a/b", true},
		{"a bad deny line denies", csv("p, x, applications, delete, [, deny\ng, x, role:admin"), []string{"x"}, Delete, "a/b", false},
		{"a misspelt deny denies", csv("p, x, applications, delete, */*, Deny\ng, x, role:admin"), []string{"x"}, Delete, "a/b", false},
	} {
		if got := external(t, tt.rbac, tt.who[0], tt.who[1:]...).Can(tt.p, tt.object); got != tt.want {
			t.Errorf("%s: %v on %s is %v", tt.name, tt.p, tt.object, got)
		}
	}
}

func TestRegistryNamedLikeAProjectIsNotInIt(t *testing.T) {
	id := external(t, nil, "x", "shop-devs")
	if id.CanScoped(CreateRepository, "", "shop/charts") || !id.CanScoped(CreateRepository, "shop", "registry.example.com/charts") {
		t.Error("a project's role must have its own repositories, and no others")
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	id := external(t, map[string]string{"policy.csv": "g, x, role:admin\np, y, applications, get", "scopes": "groups: [", "policy.matchMode": "regexp"}, "x")
	problems := strings.Join(id.SettingsProblems(), "\n")
	for _, want := range []string{"policy.csv, line 2", "y is denied everything", "project shop, role dev", "scopes", "matchMode"} {
		if !strings.Contains(problems, want) {
			t.Errorf("%s does not say %q", problems, want)
		}
	}
}

func TestFloodDoesNotLiftALockout(t *testing.T) {
	l, now := newLimiter(), time.Now()
	tries := func(name, address string, exists bool) (allowed int) {
		for range 2 * guessesPerName {
			if l.take(name, address, exists, now) {
				allowed++
			}
		}
		return allowed
	}
	if got := tries("ada", "192.0.2.1", true); got != guessesPerName {
		t.Fatalf("%d guesses were allowed", got)
	}
	for i := range 3 * maxTallies {
		l.take(fmt.Sprint("name", i), fmt.Sprintf("10.0.%d.%d", i>>8, i&255), false, now)
	}
	if len(l.tallies) > maxTallies || tries("ada", "192.0.2.2", true) != 0 || tries("bob", "192.0.2.3", true) != guessesPerName {
		t.Errorf("with %d tallies, the flood lifted a lockout or spared an account", len(l.tallies))
	}
	if now = now.Add(guessWindow); tries("ada", "192.0.2.1", true) != guessesPerName {
		t.Error("the lockout did not end")
	}
}

func TestOneSourceIsLimitedAcrossNames(t *testing.T) {
	l, now, allowed := newLimiter(), time.Now(), 0
	for i := range 2 * guessesPerPlace {
		if l.take(fmt.Sprint("name", i), fmt.Sprintf("2001:db8::%x", i), true, now) {
			allowed++
		}
		// Signing in to an account of one's own between guesses buys no more of them.
		if l.take("own", "2001:db8::1", true, now) {
			l.forgive("own", "2001:db8::1")
		}
	}
	if allowed != guessesPerPlace || !l.take("other", "2001:db8:1::1", true, now) {
		t.Errorf("%d guesses came from one /64, or another source was shut out too", allowed)
	}
}
