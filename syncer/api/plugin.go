package api

import "slices"

// FormerType returns the tool that last rendered one of the app's sources, as its status has it. It is empty if that is not known.
func (a *Application) FormerType(source Source) SourceType {
	types := a.Status.SourceTypes
	if !a.Spec.MultiSource() {
		types = []SourceType{a.Status.SourceType}
	}
	if at := slices.IndexFunc(a.Spec.AllSources(), source.samePlace); at >= 0 && at < len(types) {
		return types[at]
	}
	return ""
}

func (s Source) samePlace(other Source) bool {
	return s.RepoURL == other.RepoURL && s.Path == other.Path && s.Chart == other.Chart
}

// LeftToPlugin reports whether a source names no tool, and was claimed by a plugin when it was last rendered and deployed.
func (a *Application) LeftToPlugin(source Source) bool {
	if a.FormerType(source) != SourcePlugin || source.Helm != nil || source.Kustomize != nil || source.Directory != nil || source.Plugin != nil {
		return false
	}
	history := a.Status.History
	return len(history) == 0 || slices.ContainsFunc(history[len(history)-1].AllSources(), func(deployed Source) bool {
		return deployed.Plugin == nil && source.samePlace(deployed)
	})
}
