package plantext

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"headway/syncer/model"
)

// outsideCode returns what a Markdown reader would not take for code.
func outsideCode(text string) string {
	var rest strings.Builder
	open := ""
	for line := range strings.Lines(text) {
		ticks := regexp.MustCompile("^ {0,3}(`{3,})").FindStringSubmatch(line)
		switch {
		case ticks != nil && open == "":
			open = ticks[1]
		case ticks != nil && len(ticks[1]) >= len(open):
			open = ""
		case open == "":
			span := ""
			for _, token := range regexp.MustCompile("`+|[^`]+").FindAllString(line, -1) {
				switch {
				case span == "" && token[0] == '`':
					span = token
				case token == span:
					span = ""
				case span == "":
					rest.WriteString(token)
				}
			}
		}
	}
	return rest.String()
}

func TestTextFromGitStaysCode(t *testing.T) {
	for _, text := range []string{"@evil", "` @evil", "`` @evil ``", "\n```\n@evil", "\r````\r@evil", "</details>\n\n[evil](x)", "\n/evil"} {
		ref := model.Ref{Kind: text, Name: text}
		got := Markdown(&model.Plan{Branch: text, Head: model.Revision{ID: "abc"}, Unknowns: []string{text}, Apps: []model.AppPlan{{
			Name: text, Through: text, Problem: text, Warnings: []string{text},
			Steps: []model.Step{{Action: model.ActionPrune, Ref: ref, Note: text, Cause: &model.Cause{Summary: text}}},
			Diffs: []model.Diff{{Ref: ref, Before: text + "\na\n", After: text + "\nb\n"}},
		}}}, "https://cd.example.com/plan", 65000)
		if strings.Contains(outsideCode(got), "evil") || strings.Contains(got, "\n/") || !strings.Contains(outsideCode(got), "Open this plan") {
			t.Errorf("%q gets out of its quotes:\n%s", text, got)
		}
	}
}

func TestALongPlanIsCutAndKeepsItsRejections(t *testing.T) {
	plan := &model.Plan{Verdict: model.PlanRejected}
	for i := range 300 {
		app := model.AppPlan{Name: fmt.Sprint("app-", i), Verdict: model.PlanSyncs, Diffs: []model.Diff{{After: strings.Repeat("línea\n", 500)}}}
		for j := range 200 {
			app.Steps = append(app.Steps, model.Step{Action: model.ActionUpdate, Ref: model.Ref{Kind: "ConfigMap", Name: fmt.Sprint(j)}})
		}
		plan.Apps = append(plan.Apps, app)
	}
	plan.Apps[0].Verdict, plan.Apps[0].Steps[199].Cause = model.PlanRejected, &model.Cause{Summary: "the last cannot change"}
	for _, limit := range []int{3000, 65_000, 1_000_000} {
		got := Markdown(plan, "https://cd.example.com/plan", limit)
		if len(got) > limit || len(got) < limit/2 || !strings.Contains(got, "the last cannot change") || !strings.Contains(outsideCode(got), "[See all of it in Headway](<https://cd.example.com/plan>)") {
			t.Errorf("with room for %d it has %d bytes, and ends with %s", limit, len(got), got[max(0, len(got)-300):])
		}
	}
}
