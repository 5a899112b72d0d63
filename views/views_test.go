package views

import (
	"fmt"
	"strings"
	"testing"

	"github.com/a-h/templ"
	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"

	"headway/syncer/model"
)

func draw(t *testing.T, component templ.Component) string {
	t.Helper()
	var html strings.Builder
	if err := component.Render(WithFrame(t.Context(), &Frame{View: "/apps/shop"}), &html); err != nil {
		t.Fatal(err)
	}
	return html.String()
}

func TestDiffShowsBothTextsWholeAndFoldsNoChange(t *testing.T) {
	lines := rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "c\n", "\n"}), 0, 30)
	rapid.Check(t, func(t *rapid.T) {
		shared := strings.Join(lines.Draw(t, "shared"), "")
		diff := model.Diff{Before: shared + strings.Join(lines.Draw(t, "before"), "") + shared, After: shared + strings.Join(lines.Draw(t, "after"), "") + shared}
		var got model.Diff
		for _, run := range cut(diff).Runs {
			for _, line := range run.Lines {
				got.Before += When(line.Kind != udiff.Insert, line.Content)
				got.After += When(line.Kind != udiff.Delete, line.Content)
				if run.Folded && line.Kind != udiff.Equal {
					t.Fatalf("a change is folded")
				}
			}
		}
		if diff.Before != diff.After && (got.Before != diff.Before || got.After != diff.After) {
			t.Fatalf("shown as %q to %q", got.Before, got.After)
		}
	})
}

func TestLongDiffLoadsOnDemand(t *testing.T) {
	var long strings.Builder
	for i := range maxDiffLines + 1 {
		fmt.Fprintf(&long, "key%d: value\n", i)
	}
	ref := model.Ref{Kind: "ConfigMap", Name: "big"}
	diffs := Diffs{List: []model.Diff{{Ref: ref, After: long.String()}}, From: "/apps/shop?tab=diff"}
	if html := draw(t, diffList("", diffs)); strings.Contains(html, "key7:") || !strings.Contains(html, "full=/ConfigMap//big") {
		t.Errorf("a long diff is not put off:\n%s", html)
	}
	if diffs.Full = ref.Key(); !strings.Contains(draw(t, diffList("", diffs)), "+ key500: value") {
		t.Error("a long diff that was asked for is not shown")
	}
	small := Diffs{List: []model.Diff{{Ref: ref, Before: long.String(), After: long.String() + "more: true\n"}}}
	if html := draw(t, diffList("", small)); !strings.Contains(html, "+ more: true") || !strings.Contains(html, "498 unchanged lines") {
		t.Errorf("a small change to a long object is not shown:\n%s", html)
	}
}

func TestHighlightedYAMLIsTheSameText(t *testing.T) {
	const text = "a:\n  - b: c: d\n  - e\n\n  \"f\": |\n    g\n"
	html := strings.NewReplacer("<b>", "", "</b>", "", "&#34;", `"`).Replace(draw(t, yaml("id", text)))
	if !strings.HasSuffix(html, ">"+text+"</pre>") {
		t.Errorf("got %q", html)
	}
}

func TestOnlyWebAddressesBecomeLinks(t *testing.T) {
	for text, want := range map[string]bool{
		"https://shop.example/a?b=c": true, "http://shop.example": true,
		"javascript:alert(1)": false, " javascript:alert(1)": false, "data:text/html,x": false, "//shop.example": false, "http:": false,
	} {
		if got := strings.Contains(draw(t, webLink(text)), "<a "); got != want {
			t.Errorf("%q is a link: %v", text, got)
		}
	}
}

func TestCommitLinks(t *testing.T) {
	commit := strings.Repeat("ab", 20)
	for repository, want := range map[string]string{
		"https://user:token@github.com/acme/shop.git": "https://github.com/acme/shop/commit/" + commit,
		"git@gitlab.acme.example:team/shop.git":       "https://gitlab.acme.example/team/shop/commit/" + commit,
		"https://bitbucket.org/acme/shop/":            "https://bitbucket.org/acme/shop/commits/" + commit,
		"https://git.example/shop":                    "",
		"javascript:alert(1)":                         "",
	} {
		if got := commitURL(repository, commit); got != want {
			t.Errorf("%s gives %q, want %q", repository, got, want)
		}
	}
}

func TestLongWaveHidesNoTrouble(t *testing.T) {
	steps := make([]model.Step, maxWaveSteps+5)
	steps[0].Action = model.ActionUnchanged
	steps = append(steps, model.Step{Action: model.ActionUnchanged, State: model.StepFailed}, model.Step{Wave: 1})
	got := waves(steps, false)
	if first := got[0]; len(got) != 2 || len(first.Unchanged) != 1 || first.Omitted != 4 || first.Steps[maxWaveSteps].State != model.StepFailed {
		t.Errorf("%d waves; the first has %d steps, %d unchanged and %d omitted", len(got), len(first.Steps), len(first.Unchanged), first.Omitted)
	}
}
