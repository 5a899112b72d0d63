package pages

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
)

const (
	// cardBudget is how many cards a tree starts with, and how many more each request for more adds.
	cardBudget = 300
	// foldOver is the most healthy siblings of one kind that are shown unfolded.
	foldOver = 8
)

// treeView is what the address says about the tree.
type treeView struct {
	address        string
	search         string
	problems, list bool
	// open and shut hold the keys of the cards that a person has toggled.
	open, shut []string
	selected   string
	budget     int
	// sees reports whether the person may open another app.
	sees func(app string) bool
}

func treeViewOf(v *visit) treeView {
	keys := func(name string) []string {
		return strings.FieldsFunc(v.form.Get(name), func(r rune) bool { return r == '.' })
	}
	return treeView{
		address: v.view, search: v.form.Get("q"), problems: v.flag("problems"), list: v.form.Get("layout") == "list",
		open: keys("open"), shut: keys("shut"), selected: v.form.Get("node"), budget: max(v.number("cards", 0), cardBudget), sees: v.sees,
	}
}

// concern is how much an object needs a look.
type concern int

const (
	calm concern = iota
	unsettled
	broken
)

func concernOf(node *model.Node) concern {
	switch health := node.Health.Status; {
	case health == api.Degraded, health == api.HealthUnknown, node.Deleting:
		return broken
	case health == api.Progressing, health == api.Missing, node.Sync == api.OutOfSync:
		return unsettled
	}
	return calm
}

// branch is an object or a group that passed the filters.
type branch struct {
	key  string
	node *model.Node
	// group is set on a group, and folded on the objects that it stands for while it is shut.
	group    []*branch
	folded   bool
	concern  concern
	selected bool
	children []*branch
	admitted bool
}

// treeLayout decides which cards are drawn.
type treeLayout struct {
	treeView

	words []string
	seen  map[*model.Node]bool
	// left is how many cards may still be admitted.
	left                    int
	shown, matched, omitted int
}

// drawTree picks the cards to show: all that leads to trouble first, then level by level, as far as the budget goes.
func drawTree(roots []*model.Node, view treeView) views.Tree {
	l := &treeLayout{treeView: view, words: strings.Fields(strings.ToLower(view.search)), seen: map[*model.Node]bool{}, left: view.budget}
	top := l.branches("", roots)
	l.admitPaths(top, func(b *branch) bool { return b.selected })
	l.admitPaths(top, func(b *branch) bool { return b.concern == broken })
	l.admitPaths(top, func(b *branch) bool { return b.concern == unsettled })
	l.admitLevels(top)
	tree := views.Tree{Cards: l.cards(top), Search: view.search, Problems: view.problems, List: view.list}
	tree.Shown, tree.Matched, tree.Total = l.shown, l.matched, len(l.seen)
	if l.omitted > 0 {
		tree.More = views.With(view.address, "cards", strconv.Itoa(view.budget+cardBudget))
	}
	return tree
}

// branches keeps the nodes that match the filters or lead to one that does.
func (l *treeLayout) branches(parent string, nodes []*model.Node) []*branch {
	var list []*branch
	for _, node := range nodes {
		if l.seen[node] {
			continue
		}
		l.seen[node] = true
		key := node.Ref.Key()
		b := &branch{key: views.Key(key), node: node, concern: concernOf(node), selected: key == l.selected}
		matches := (!l.problems || b.concern != calm) && (len(l.words) == 0 || hasWords(node.Ref.Short(), l.words))
		b.children = l.branches(b.key, node.Children)
		for _, child := range b.children {
			b.concern, b.selected = max(b.concern, child.concern), b.selected || child.selected
		}
		if matches || len(b.children) > 0 {
			l.matched++
			list = append(list, b)
		}
	}
	if len(l.words) > 0 {
		return list
	}
	return l.fold(parent, list)
}

// fold puts a group before the first of many calm siblings of one kind, and before old ReplicaSets.
func (l *treeLayout) fold(parent string, list []*branch) []*branch {
	sortOf := func(b *branch) string { return b.node.Ref.GroupKind().String() + views.When(b.node.Retired, "/old") }
	sorts := map[string][]*branch{}
	for _, b := range list {
		if b.concern == calm {
			sorts[sortOf(b)] = append(sorts[sortOf(b)], b)
		}
	}
	var out []*branch
	for _, b := range list {
		members := sorts[sortOf(b)]
		if b.concern != calm || len(members) <= foldOver && !b.node.Retired {
			out = append(out, b)
			continue
		}
		if b != members[0] {
			continue
		}
		group := &branch{key: views.Key(parent + sortOf(b)), group: members}
		for _, member := range members {
			member.folded = !slices.Contains(l.open, group.key) && !member.selected
		}
		out = append(append(out, group), members...)
	}
	return out
}

func (l *treeLayout) admit(b *branch) bool {
	if !b.admitted && !b.folded && l.left > 0 {
		b.admitted = true
		l.left--
	}
	return b.admitted
}

func (l *treeLayout) isShut(b *branch) bool { return slices.Contains(l.shut, b.key) }

func (l *treeLayout) admitPaths(list []*branch, wanted func(*branch) bool) {
	for _, b := range list {
		if wanted(b) && l.admit(b) && !l.isShut(b) {
			l.admitPaths(b.children, wanted)
		}
	}
}

// admitLevels spends the rest of the budget. What a person has opened has a budget of its own.
func (l *treeLayout) admitLevels(level []*branch) {
	for len(level) > 0 {
		var next []*branch
		for _, b := range level {
			if !l.admit(b) || l.isShut(b) {
				continue
			}
			if slices.Contains(l.open, b.key) {
				asked := slices.DeleteFunc(slices.Concat(b.group, b.children), func(b *branch) bool { return b.admitted || b.folded })
				for _, child := range asked[:min(len(asked), l.budget)] {
					child.admitted = true
				}
			}
			next = append(next, b.children...)
		}
		level = next
	}
}

func (l *treeLayout) cards(list []*branch) []*views.Card {
	var cards []*views.Card
	for _, b := range list {
		switch {
		case b.folded:
		case !b.admitted:
			l.omitted++
		case b.node == nil:
			cards = append(cards, l.groupCard(b))
		default:
			l.shown++
			cards = append(cards, l.objectCard(b))
		}
	}
	return cards
}

func (l *treeLayout) objectCard(b *branch) *views.Card {
	ref := b.node.Ref.Key()
	card := &views.Card{Key: b.key, Node: b.node, Selected: ref == l.selected, Path: views.With(l.address, "node", ref, "pod", "", "container", "")}
	if card.OtherApp = b.node.App != "" && l.sees(b.node.App); card.OtherApp {
		card.Path = views.AppPath(b.node.App)
	}
	if len(b.children) == 0 {
		return card
	}
	if !l.isShut(b) {
		card.Children = l.cards(b.children)
	}
	for _, child := range b.children {
		if !child.folded && (!child.admitted || l.isShut(b)) {
			card.Hidden += cmp.Or(count(child.group, func(member *branch) bool { return member.folded }), views.When(child.node != nil, 1))
		}
	}
	card.Open = len(card.Children) > 0 && (card.Hidden == 0 || slices.Contains(l.open, b.key))
	card.Toggle = l.toggled(b.key, !card.Open, card.Open)
	return card
}

func (l *treeLayout) groupCard(b *branch) *views.Card {
	first, open := b.group[0].node, slices.Contains(l.open, b.key)
	card := &views.Card{Key: b.key, Open: open, Path: l.toggled(b.key, !open, false), Title: views.Count(len(b.group), first.Ref.Kind)}
	switch {
	case first.Retired:
		card.Title, card.Detail = views.Count(len(b.group), "old "+first.Ref.Kind), "Scaled to nothing"
	case count(b.group, func(member *branch) bool { return member.node.Health.Status == api.Healthy }) == len(b.group):
		card.Detail = "All healthy"
	default:
		card.Detail = "None needs attention"
	}
	return card
}

// toggled is the address at which one card is open, shut, or as it starts.
func (l *treeLayout) toggled(key string, open, shut bool) string {
	set := func(keys []string, in bool) string {
		keys = slices.DeleteFunc(slices.Clone(keys), func(other string) bool { return other == key })
		return strings.Join(append(keys, views.When(in, []string{key})...), ".")
	}
	return views.With(l.address, "open", set(l.open, open), "shut", set(l.shut, shut))
}

// walk visits each node once, parents first.
func walk(nodes []*model.Node, seen map[*model.Node]bool, visit func(*model.Node)) {
	for _, node := range nodes {
		if !seen[node] {
			seen[node] = true
			visit(node)
			walk(node.Children, seen, visit)
		}
	}
}

func findNode(roots []*model.Node, ref model.Ref) (found *model.Node) {
	walk(roots, map[*model.Node]bool{}, func(node *model.Node) {
		if node.Ref == ref {
			found = node
		}
	})
	return found
}

// podsUnder returns a pod, or the pods of a workload: those in trouble first, then the newest.
func podsUnder(node *model.Node) []*model.Node {
	var pods []*model.Node
	walk(views.When(node != nil, []*model.Node{node}), map[*model.Node]bool{}, func(node *model.Node) {
		if node.Ref.Is("", "Pod") {
			pods = append(pods, node)
		}
	})
	slices.SortStableFunc(pods, func(a, b *model.Node) int {
		return cmp.Or(cmp.Compare(concernOf(b), concernOf(a)), b.CreatedAt.Compare(a.CreatedAt))
	})
	return pods
}
