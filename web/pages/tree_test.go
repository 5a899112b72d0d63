package pages

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/browser"
	"headway/views"
)

func node(kind, name string, children ...*model.Node) *model.Node {
	return &model.Node{Ref: model.Ref{Kind: kind, Namespace: "shop", Name: name}, UID: name, Health: model.Health{Status: api.Healthy}, Children: children}
}

func degraded(n *model.Node) *model.Node {
	n.Health = model.Health{Status: api.Degraded, Message: "image not found"}
	return n
}

// workloads are Deployments, each with a ReplicaSet and its pods.
func workloads(deployments, pods int) []*model.Node {
	var roots []*model.Node
	for d := range deployments {
		name := fmt.Sprintf("web%03d", d)
		set := node("ReplicaSet", name+"-rs")
		for p := range pods {
			set.Children = append(set.Children, node("Pod", fmt.Sprintf("%s-%02d", name, p)))
		}
		roots = append(roots, node("Deployment", name, set))
	}
	return roots
}

// drawAt draws the tree as the address says.
func drawAt(roots []*model.Node, address string) views.Tree {
	parsed, _ := url.Parse(address)
	return drawTree(roots, treeViewOf(&visit{view: address, form: parsed.Query()}))
}

func flatten(cards []*views.Card) (all []*views.Card) {
	for _, card := range cards {
		all = append(append(all, card), flatten(card.Children)...)
	}
	return all
}

func outline(tree views.Tree) string {
	var names []string
	for _, card := range flatten(tree.Cards) {
		if card.Node == nil {
			names = append(names, "["+card.Title+"]")
		} else {
			names = append(names, card.Node.Ref.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestTreeFoldsWhatIsCalmAndShowsTrouble(t *testing.T) {
	roots := workloads(1, 11)
	degraded(roots[0].Children[0].Children[4])
	old := node("ReplicaSet", "zold")
	old.Retired = true
	roots[0].Children = append(roots[0].Children, old)

	for address, want := range map[string]string{
		"/apps/a":                          "web000 web000-rs [10 Pods] web000-04 [1 old ReplicaSet]",
		"/apps/a?problems=true":            "web000 web000-rs web000-04",
		"/apps/a?q=pod+-07":                "web000 web000-rs web000-07",
		"/apps/a?node=/Pod/shop/web000-09": "web000 web000-rs [10 Pods] web000-09 web000-04 [1 old ReplicaSet]",
	} {
		if got := outline(drawAt(roots, address)); got != want {
			t.Errorf("%s draws %q, want %q", address, got, want)
		}
	}

	cards := flatten(drawAt(roots, "/apps/a").Cards)
	if opened := drawAt(roots, cards[2].Path); opened.Shown != 13 || opened.Total != 14 {
		t.Errorf("with the group open, %d of %d are shown; want 13 of 14", opened.Shown, opened.Total)
	}
	shut := drawAt(roots, cards[1].Toggle)
	set := flatten(shut.Cards)[1]
	if outline(shut) != "web000 web000-rs [1 old ReplicaSet]" || set.Hidden != 11 || set.Open {
		t.Errorf("shut, it draws %q and counts %d hidden", outline(shut), set.Hidden)
	}
	if again := outline(drawAt(roots, set.Toggle)); again != outline(drawAt(roots, "/apps/a")) {
		t.Errorf("opened again, it draws %q", again)
	}
}

func TestTreeSurvivesACycle(t *testing.T) {
	a := node("Widget", "a")
	a.Children = []*model.Node{node("Widget", "b", a)}
	if got := outline(drawAt([]*model.Node{a}, "/apps/a")); got != "a b" || len(podsUnder(a)) != 0 {
		t.Errorf("drew %q", got)
	}
}

func TestTreeKeepsItsBudgetAndSpendsItOnTroubleFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		deployments, pods := rapid.IntRange(1, 150).Draw(t, "deployments"), rapid.IntRange(1, 10).Draw(t, "pods")
		roots := workloads(deployments, pods)
		every := rapid.IntRange(1, 20).Draw(t, "every")
		for i, root := range roots {
			if i%every == 0 {
				root.Sync = api.OutOfSync
			}
			root.Ref.Kind += fmt.Sprint(i % 20)
		}
		sick := degraded(rapid.SampledFrom(roots).Draw(t, "sick").Children[0].Children[pods-1])

		tree := drawAt(roots, "/apps/a")
		cards, objects := flatten(tree.Cards), 0
		for _, card := range cards {
			objects += views.When(card.Node != nil, 1)
		}
		if len(cards) > cardBudget || objects != tree.Shown || tree.Total != deployments*(pods+2) {
			t.Fatalf("%d cards with %d objects, but it says %d of %d", len(cards), objects, tree.Shown, tree.Total)
		}
		if !strings.Contains(outline(tree), sick.Ref.Name) {
			t.Fatalf("the pod in trouble is hidden")
		}
		if tree.More != "" && len(flatten(drawAt(roots, tree.More).Cards)) <= len(cards) {
			t.Fatalf("asking for more shows no more")
		}
	})
}

func BenchmarkTreeOf2000Nodes(b *testing.B) {
	s := newSite(b, healthyApp("shop", "default"))
	s.tree = workloads(250, 6)
	for _, root := range s.tree {
		root.Sync = api.OutOfSync // Nothing folds.
	}
	b.Run("server", func(b *testing.B) { benchmarkPage(b, s, "/apps/shop") })
	// From the navigation until the first push has been morphed in and painted.
	b.Run("browser", func(b *testing.B) {
		if _, err := browser.Find(); err != nil {
			b.Skip(err)
		}
		server := httptest.NewServer(http.StripPrefix("/base", s))
		b.Cleanup(server.Close)
		b.Cleanup(browser.Stop)
		tab := browser.Open(b, server.URL+"/base", "")
		tab.Go("/apps") // People come to a tree from the list.
		for b.Loop() {
			// The page does the waiting, as Go's polling would add up to 400 ms.
			tab.Load("/apps/shop")
			tab.Eval(`new Promise(function check(done) {
				const live = "live" in document.documentElement.dataset;
				requestAnimationFrame(() => live ? setTimeout(done) : check(done));
			})`)
		}
		tab.See("footer", "300 of 2,000 objects")
	})
}
