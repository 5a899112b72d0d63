package auth

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"headway/syncer/api"
	"headway/syncer/pattern"
)

func FuzzPolicyLineMatchesAsItsGlobs(f *testing.F) {
	f.Add("delete*", "shop/*", "delete/apps/Deployment/shop/web", "shop/web", " ")
	f.Add("{get,sync}", `a\*`, "get", "a*", "")
	f.Add("*", "[", "get", "[", "\t ")
	f.Fuzz(func(t *testing.T, actionGlob, objectGlob, action, object, space string) {
		for _, glob := range []string{actionGlob, objectGlob} {
			if strings.ContainsAny(glob, "\"\r\n") || glob != strings.TrimSpace(glob) || !utf8.ValidString(glob+action) || !utf8.ValidString(object) {
				return
			}
		}
		if strings.Trim(space, " \t") != "" {
			return
		}
		valid := pattern.Check(actionGlob) == nil && pattern.Check(objectGlob) == nil
		fits := pattern.Match(actionGlob, action) && pattern.Match(objectGlob, object)
		written := strings.Join([]string{"p", `"x"`, "applications", `"` + actionGlob + `"`, `"` + objectGlob + `"`, ""}, space+","+space)
		for text, want := range map[string]bool{written + "allow": valid && fits, written + "deny\ng, x, role:admin": valid && !fits} {
			p := parsePolicy(map[string]string{"policy.csv": text}, nil)
			if got := p.grant("x").allows(Permission{applications, action}, object); got != want || (len(p.problems) == 0) != valid {
				t.Errorf("%q on %q and %q is %t, with the problems %q", text, action, object, got, p.problems)
			}
		}
	})
}

func FuzzProjectRoleGivesNothingOutsideItsProject(f *testing.F) {
	for _, seed := range []string{"p, proj:shop:dev, *, *, *, allow", "g, proj:shop:dev, role:admin", "p, role:readonly, *, *, *, allow", "\np,\"proj:shop:dev\",*,*,bank/*,allow\r"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		project := &api.AppProject{Spec: api.ProjectSpec{Roles: []api.ProjectRole{{Name: "dev", Groups: []string{"devs"}, Policies: []string{text}}}}}
		project.Name = "shop"
		p := parsePolicy(nil, []*api.AppProject{project})
		for permission, object := range map[Permission]string{
			Get: "bank/web", Logs: "shop-two/web", GetProject: "bank", UpdateProject: "shop", UpdateAccount: "shop/x", GetCluster: "https://shop/", GetAudit: "*",
		} {
			if p.grant("devs").allows(permission, object) {
				t.Errorf("%q gives %v on %s", text, permission, object)
			}
		}
		if readers := p.grant("role:readonly"); readers.allows(Sync, "shop/web") || !readers.allows(Get, "shop/web") {
			t.Errorf("%q changes the rights of another role", text)
		}
	})
}

func TestSpanMayBeInDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90d": 90 * 24 * time.Hour, "90m": 90 * time.Minute, "1h30d": -1, "300000d": -1, "-1d": -1, "d": -1} {
		if got, err := ParseSpan(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%s is %v (%v)", text, got, err)
		}
	}
}
