package api

import (
	"fmt"
	"slices"
	"strings"
)

// Masked returns the app as people may see it, with no credentials in its repositories' URLs. It is a copy only if it differs.
func (a *Application) Masked() *Application {
	exposed := false
	a.eachURL(func(address *string) { exposed = exposed || Mask(*address) != *address })
	a.eachMessage(func(text *string) { exposed = exposed || RedactText(*text) != *text })
	for _, value := range a.Annotations {
		exposed = exposed || RedactText(value) != value
	}
	if !exposed {
		return a
	}
	masked := a.DeepCopy()
	masked.eachURL(func(address *string) { *address = Mask(*address) })
	masked.eachMessage(func(text *string) { *text = RedactText(*text) })
	for key, value := range masked.Annotations {
		masked.Annotations[key] = RedactText(value)
	}
	return masked
}

// Unmask puts back what Masked took out of stored, wherever a still has it as it was shown. stored is nil for a new app.
func (a *Application) Unmask(stored *Application) error {
	var known []Source
	if stored != nil {
		known = stored.Spec.AllSources()
		for key, value := range stored.Annotations {
			if edited, ok := a.Annotations[key]; ok && edited == RedactText(value) {
				a.Annotations[key] = value
			}
		}
	}
	for i, source := range sourcesIn(a.Spec.Source, a.Spec.Sources) {
		shownAs := func(s Source) bool { return Mask(s.RepoURL) == source.RepoURL }
		at := i
		if at >= len(known) || !shownAs(known[at]) {
			at = slices.IndexFunc(known, shownAs)
		}
		if at >= 0 {
			source.RepoURL = known[at].RepoURL
		} else if strings.Contains(source.RepoURL, Masked+"@") || strings.HasSuffix(source.RepoURL, "?"+Masked) {
			return fmt.Errorf("the repoURL %s has %s in the place of its credentials: give them again, or better, put them in a repository Secret", Mask(source.RepoURL), Masked)
		}
	}
	return nil
}

func sourcesIn(one *Source, many []Source) []*Source {
	var all []*Source
	for i := range many {
		all = append(all, &many[i])
	}
	if one != nil {
		all = append(all, one)
	}
	return all
}

func (a *Application) eachURL(visit func(*string)) {
	sources := append(sourcesIn(a.Spec.Source, a.Spec.Sources), sourcesIn(a.Status.Sync.ComparedTo.Source, a.Status.Sync.ComparedTo.Sources)...)
	for _, entry := range a.Status.History {
		sources = append(sources, sourcesIn(entry.Source, entry.Sources)...)
	}
	operations := []*Operation{a.Operation}
	if state := a.Status.OperationState; state != nil {
		if operations = append(operations, &state.Operation); state.SyncResult != nil {
			sources = append(sources, sourcesIn(state.SyncResult.Source, state.SyncResult.Sources)...)
		}
	}
	for _, op := range operations {
		if op != nil && op.Sync != nil {
			sources = append(sources, sourcesIn(op.Sync.Source, op.Sync.Sources)...)
		}
	}
	for _, source := range sources {
		visit(&source.RepoURL)
	}
}

// eachMessage visits the texts in which Argo CD or an earlier release may have quoted a URL.
func (a *Application) eachMessage(visit func(*string)) {
	for i := range a.Status.Conditions {
		visit(&a.Status.Conditions[i].Message)
	}
	if state := a.Status.OperationState; state != nil {
		visit(&state.Message)
	}
}
