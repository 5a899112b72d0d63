package peers

import (
	"slices"
	"strings"
	"testing"

	"headway/syncer/api"
)

// graphOf takes the annotation of each app, by ID.
func graphOf(annotations map[string]string) Graph {
	return Graph{ControlNamespace: "argocd", Find: func(id string) *api.Application {
		annotation, ok := annotations[id]
		if !ok {
			return nil
		}
		app := &api.Application{}
		app.Namespace, app.Name, app.Annotations = "argocd", id, map[string]string{api.AnnotationDependsOn: annotation}
		if namespace, name, ok := strings.Cut(id, "_"); ok {
			app.Namespace, app.Name = namespace, name
		}
		return app
	}}
}

func TestNamesAreReadInTheAppsOwnNamespace(t *testing.T) {
	g := graphOf(map[string]string{"team_web": " db,\r\n argocd/base ,other/db,db,"})
	if got, want := g.Of(g.Find("team_web")), []string{"team_db", "base", "other_db"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestFaultSpellsOutCyclesAndUnknownNames(t *testing.T) {
	g := graphOf(map[string]string{"a": "b", "b": "c", "c": "a", "self": "self", "outside": "a", "lost": "a, team/x, y"})
	for id, want := range map[string]string{"a": "a > b > c > a", "self": "self > self", "lost": "names team/x and y,", "outside": ""} {
		if fault := g.Fault(g.Find(id)); (fault == nil) != (want == "") || (fault != nil && !strings.Contains(fault.Summary, want)) {
			t.Errorf("%s: the fault is %v; want %q", id, fault, want)
		}
	}
}

// FuzzFault checks a reported cycle edge by edge, and its absence against a plain search.
func FuzzFault(f *testing.F) {
	f.Add("b", "c, x", "argocd/a")
	f.Add("b c", "b", "")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		g := graphOf(map[string]string{"a": a, "b": b, "c": c})
		edge := func(from, to string) bool { return g.Find(from) != nil && slices.Contains(g.Of(g.Find(from)), to) }
		cyclic := edge("a", "a")
		for _, pair := range [][2]string{{"b", "c"}, {"c", "b"}} {
			cyclic = cyclic || (edge("a", pair[0]) && (edge(pair[0], "a") || (edge(pair[0], pair[1]) && edge(pair[1], "a"))))
		}
		var cycle []string
		if fault := g.Fault(g.Find("a")); fault != nil {
			if text, ok := strings.CutPrefix(fault.Summary, api.AnnotationDependsOn+" forms a cycle: "); ok {
				cycle = strings.Split(text, " > ")
			}
		}
		if cyclic != (cycle != nil) {
			t.Fatalf("the cycle reported is %q; want one: %t", cycle, cyclic)
		}
		for i := 1; i < len(cycle); i++ {
			if !edge(cycle[i-1], cycle[i]) {
				t.Errorf("in %q, %s does not depend on %s", cycle, cycle[i-1], cycle[i])
			}
		}
	})
}
