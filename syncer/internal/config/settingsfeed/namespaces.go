package settingsfeed

import "headway/syncer/internal/config/project"

// Namespaces are those in which Applications, or ApplicationSets, are run.
type Namespaces struct {
	Control string
	// Patterns gives the globs or /regexps/ for those that are enabled beside the control namespace.
	Patterns func() []string
}

// AppNamespaces prefers the flag, as Argo CD does.
func (f *Feed) AppNamespaces() Namespaces {
	return Namespaces{Control: f.namespace, Patterns: func() []string {
		if len(f.appNamespaces) > 0 {
			return f.appNamespaces
		}
		return f.Snapshot().Params.AppNamespaces
	}}
}

// SetNamespaces are those of ApplicationSets.
func (f *Feed) SetNamespaces() Namespaces {
	return Namespaces{Control: f.namespace, Patterns: func() []string { return f.Snapshot().Params.SetNamespaces }}
}

// Has reports whether a namespace is enabled.
func (n Namespaces) Has(namespace string) bool {
	return namespace == n.Control || project.MatchNamespace(n.Patterns(), namespace)
}

// ID is that of an app or a set: its name, or namespace_name outside the control namespace.
func (n Namespaces) ID(namespace, name string) string {
	if namespace == n.Control {
		return name
	}
	return namespace + "_" + name
}
