package views

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Count is a number with its noun: "1 app", "2,000 apps".
func Count(n int, noun string) string {
	if n != 1 {
		noun = plural(noun)
	}
	return Number(n) + " " + noun
}

func plural(noun string) string {
	switch {
	case strings.HasSuffix(noun, "ss"):
		return noun + "es"
	case strings.HasSuffix(noun, "s"):
		return noun
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ay") && !strings.HasSuffix(noun, "ey") && !strings.HasSuffix(noun, "oy"):
		return strings.TrimSuffix(noun, "y") + "ies"
	}
	return noun + "s"
}

// Number writes n with a comma between thousands.
func Number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Number(n/1000), n%1000)
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d.Milliseconds(), 0))
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	}
	return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
}

func instant(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func isCommit(revision string) bool {
	return len(revision) >= 40 && strings.Trim(revision, "0123456789abcdef") == ""
}

// shortRevision cuts a commit or a digest to its first characters, and leaves a version whole.
func shortRevision(revision string) string {
	if hash := strings.TrimPrefix(revision, "sha256:"); isCommit(hash) {
		return hash[:7]
	}
	return revision
}

// splitName gives the end of a long name apart, so that it is cut in the middle.
func splitName(name string) (head, tail string) {
	const short, end = 16, 6
	runes := []rune(name)
	if len(runes) <= short {
		return name, ""
	}
	return string(runes[:len(runes)-end]), string(runes[len(runes)-end:])
}

func destination(app *model.App) string {
	wanted := app.Object.Spec.Destination
	cluster := cmp.Or(app.ClusterName, wanted.Name, api.Redact(wanted.Server))
	if wanted.Namespace == "" {
		return cluster
	}
	return cluster + " / " + wanted.Namespace
}

func policy(spec *api.ApplicationSpec) string {
	auto := spec.AutoSync()
	if auto == nil {
		return "Manual"
	}
	text := "Automatic"
	if auto.Prune {
		text += ", prune"
	}
	if auto.SelfHeal {
		text += ", self-heal"
	}
	return text
}

// operationName is what an operation is called at the start of a sentence.
func operationName(op *model.Operation) string {
	if op.DryRun {
		return "Dry run"
	}
	return kindName(op.Kind)
}

func kindName(kind model.OperationKind) string {
	return cmp.Or(map[model.OperationKind]string{
		model.KindSelfHeal: "Self-heal", model.KindRollback: "Rollback",
		model.KindDelete: "Deletion", model.KindForceDelete: "Force delete",
	}[kind], "Sync")
}

// Outcome is an operation in a few words: "Sync failed".
func Outcome(op *model.Operation) string {
	if op.Phase == api.Error && !op.Terminated {
		return operationName(op) + " failed"
	}
	return operationName(op) + " " + strings.ToLower(operationStatus(op).Word)
}

func actor(op *model.Operation) string {
	name := op.Actor
	if name != "" && op.Automated {
		name += ", through auto-sync"
	} else if op.Automated {
		name = cmp.Or(When(op.Kind == model.KindRollback, "auto-rollback"), "auto-sync")
	}
	if op.Observed {
		return strings.TrimPrefix(name+" through Argo CD", " through ")
	}
	return cmp.Or(name, "the Kubernetes API")
}

// reason is the one sentence that says most about an operation.
func reason(op *model.Operation) string {
	switch {
	case op.Running() && op.Wait != nil && op.Wait.Cause != nil:
		return op.Wait.Reason + ": " + op.Wait.Cause.Summary
	case op.Running() && op.Wait != nil:
		return op.Wait.Reason
	case op.Cause != nil && op.Terminated && !op.Kind.Deletes():
		return op.Message + " It was held up by: " + op.Cause.String()
	case op.Cause != nil:
		return op.Cause.String()
	}
	return op.Message
}

// firstOf names a few, and counts the rest.
func firstOf(names []string, most int) string {
	return strings.Join(names[:min(len(names), most)], ", ") + When(len(names) > most, " and "+Number(len(names)-most)+" more")
}

func parameterList(parameters []api.Info, separator string) string {
	texts := make([]string, len(parameters))
	for i, p := range parameters {
		texts[i] = p.Name + "=" + p.Value
	}
	return strings.Join(texts, separator)
}

// distinctions say what tells an operation from the last of its app among older ones, which are newest first.
func distinctions(op *model.Operation, older []*model.Operation) string {
	var before []api.Info
	if at := slices.IndexFunc(older, func(other *model.Operation) bool {
		return other.App == op.App && !other.DryRun && !other.Kind.Deletes() && len(other.Revisions) > 0
	}); at >= 0 {
		before = older[at].Applied.Parameters
	}
	found := slices.Concat(When(op.Applied.Partial, []string{"chosen objects only"}), op.Applied.Images)
	for _, p := range op.Applied.Parameters {
		if !slices.Contains(before, p) {
			found = append(found, p.Name+"="+p.Value)
		}
	}
	for _, p := range When(len(op.Revisions) > 0 && !op.Kind.Deletes(), before) {
		if !slices.ContainsFunc(op.Applied.Parameters, func(now api.Info) bool { return now.Name == p.Name }) {
			found = append(found, "without "+p.Name)
		}
	}
	return firstOf(found, 4)
}

// When is value if the condition holds, and otherwise nothing.
func When[T any](condition bool, value T) T {
	if !condition {
		var zero T
		return zero
	}
	return value
}
