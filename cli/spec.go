package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"headway/syncer/api"
)

// specFlags are the flags of create and set. Each one that is given is an edit of the app.
type specFlags struct {
	flags    *pflag.FlagSet
	position int
	// edits run in the order in which their flags are declared.
	edits []specEdit
}

type specEdit struct {
	flag string
	run  func(t *target) error
}

// target is the app under edit. Its methods make the parts that it lacks.
type target struct {
	*api.Application

	position int
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	s := &specFlags{flags: cmd.Flags()}
	s.flags.IntVar(&s.position, "source-position", 0, "which source to change, counted from 1, if the app has several")
	s.addPlace()
	s.addSource()
	s.addPolicy()
	return s
}

// sourceFlags are the names of the flags that change a source.
var sourceFlags = []string{
	"repo", "path", "helm-chart", "revision", "directory-recurse", "release-name", "values",
	"parameter", "helm-set", "helm-set-string", "kustomize-image", "nameprefix", "namesuffix",
}

// given reports whether any flag asks for an edit.
func (s *specFlags) given() bool {
	return slices.ContainsFunc(s.edits, func(edit specEdit) bool { return s.flags.Changed(edit.flag) })
}

func (s *specFlags) apply(app *api.Application) error {
	count, position := max(len(app.Spec.Sources), 1), s.position
	if position == 0 && count == 1 {
		position = 1
	}
	if slices.ContainsFunc(sourceFlags, s.flags.Changed) && (position < 1 || position > count) {
		return fmt.Errorf("--source-position must be from 1 to %d, the number of the app's sources", count)
	}
	if s.flags.Changed("dest-server") && s.flags.Changed("dest-name") {
		return errors.New("give --dest-server or --dest-name, but not both")
	}
	for _, edit := range s.edits {
		if s.flags.Changed(edit.flag) {
			if err := edit.run(&target{app, position}); err != nil {
				return fmt.Errorf("--%s: %w", edit.flag, err)
			}
		}
	}
	return nil
}

func (s *specFlags) text(name, usage string, set func(*target, string)) {
	value := s.flags.String(name, "", usage)
	s.edits = append(s.edits, specEdit{name, func(t *target) error {
		set(t, *value)
		return nil
	}})
}

func (s *specFlags) toggle(name, usage string, set func(*target, bool) error) {
	value := s.flags.Bool(name, false, usage)
	s.edits = append(s.edits, specEdit{name, func(t *target) error { return set(t, *value) }})
}

// repeated declares a flag whose every value is an edit.
func (s *specFlags) repeated(name, short, usage string, add func(*target, string) error) {
	values := s.flags.StringArrayP(name, short, nil, usage)
	s.edits = append(s.edits, specEdit{name, func(t *target) error {
		for _, value := range *values {
			if err := add(t, value); err != nil {
				return err
			}
		}
		return nil
	}})
}

func (s *specFlags) addPlace() {
	s.text("project", "the project", func(t *target, v string) { t.Spec.Project = v })
	s.text("dest-server", "URL of the destination cluster", func(t *target, v string) { t.Spec.Destination.Server, t.Spec.Destination.Name = v, "" })
	s.text("dest-name", "name of the destination cluster, such as in-cluster", func(t *target, v string) { t.Spec.Destination.Server, t.Spec.Destination.Name = "", v })
	s.text("dest-namespace", "namespace for objects that name none", func(t *target, v string) { t.Spec.Destination.Namespace = v })
	s.repeated("label", "l", "a label of the app, as KEY=VALUE", func(t *target, v string) error { return setPair(&t.Labels, v) })
	s.repeated("annotations", "", "an annotation of the app, as KEY=VALUE", func(t *target, v string) error { return setPair(&t.Annotations, v) })
	s.toggle("set-finalizer", "delete the app's objects also when kubectl deletes the app", func(t *target, on bool) error {
		t.Finalizers = slices.DeleteFunc(t.Finalizers, func(f string) bool { return strings.HasPrefix(f, api.FinalizerResources) })
		if on {
			t.Finalizers = append(t.Finalizers, api.FinalizerResources)
		}
		return nil
	})
}

func (s *specFlags) addSource() {
	s.text("repo", "URL of the repository", func(t *target, v string) { t.source().RepoURL = v })
	s.text("path", "directory in the repository", func(t *target, v string) { t.source().Path = v })
	s.text("helm-chart", "name of the chart in a Helm repository", func(t *target, v string) { t.source().Chart = v })
	s.text("revision", "branch, tag, commit or chart version to follow", func(t *target, v string) { t.source().TargetRevision = v })
	s.toggle("directory-recurse", "read plain manifests in subdirectories too", func(t *target, on bool) error {
		// Any directory block would stop Helm and Kustomize from being detected.
		if on || t.source().Directory != nil {
			ensure(&t.source().Directory).Recurse = on
		}
		return nil
	})
	s.text("release-name", "name of the Helm release", func(t *target, v string) { t.helm().ReleaseName = v })
	files := s.flags.StringArray("values", nil, "a Helm values file; together they replace the app's")
	s.edits = append(s.edits, specEdit{"values", func(t *target) error {
		t.helm().ValueFiles = *files
		return nil
	}})
	s.repeated("parameter", "p", "the same as --helm-set", func(t *target, v string) error { return t.setParameter(v, false) })
	s.repeated("helm-set", "", "a Helm value, as NAME=VALUE", func(t *target, v string) error { return t.setParameter(v, false) })
	s.repeated("helm-set-string", "", "a Helm value that stays a string, as NAME=VALUE", func(t *target, v string) error { return t.setParameter(v, true) })
	s.repeated("kustomize-image", "", "an image, as NAME:TAG or OLD=NEW:TAG", func(t *target, v string) error {
		t.kustomize().Images = put(t.kustomize().Images, v, imageName)
		return nil
	})
	s.text("nameprefix", "Kustomize's prefix for names", func(t *target, v string) { t.kustomize().NamePrefix = v })
	s.text("namesuffix", "Kustomize's suffix for names", func(t *target, v string) { t.kustomize().NameSuffix = v })
}

func (s *specFlags) addPolicy() {
	s.repeated("sync-policy", "", "automated or manual", func(t *target, v string) error {
		switch v {
		case "automated", "automatic", "auto":
			ensure(&t.policy().Automated).Enabled = nil
		case "manual", "none":
			t.policy().Automated = nil
		default:
			return fmt.Errorf("expected automated or manual, not %q", v)
		}
		return nil
	})
	s.automated("auto-prune", "let auto-sync prune", func(a *api.Automated) *bool { return &a.Prune })
	s.automated("self-heal", "let auto-sync undo changes in the cluster", func(a *api.Automated) *bool { return &a.SelfHeal })
	s.automated("allow-empty", "let auto-sync prune every object", func(a *api.Automated) *bool { return &a.AllowEmpty })
	s.repeated("sync-option", "", "add a sync option such as CreateNamespace=true, or after a ! remove it", func(t *target, v string) error {
		if option, remove := strings.CutPrefix(v, "!"); remove {
			t.policy().SyncOptions = slices.DeleteFunc(t.policy().SyncOptions, func(o string) bool { return o == option })
		} else {
			t.policy().SyncOptions = put(t.policy().SyncOptions, v, keyOf)
		}
		return nil
	})
	s.repeated("sync-retry-limit", "", "how often a failed sync is tried again", func(t *target, v string) (err error) {
		if ensure(&t.policy().Retry).Limit, err = strconv.ParseInt(v, 10, 64); err != nil {
			return fmt.Errorf("expected a number, not %q", v)
		}
		return nil
	})
}

// automated declares a switch of auto-sync, which must not turn auto-sync itself on.
func (s *specFlags) automated(name, usage string, field func(*api.Automated) *bool) {
	s.toggle(name, usage, func(t *target, on bool) error {
		if auto := t.Spec.Policy().Automated; auto != nil {
			*field(auto) = on
		} else if on {
			return errors.New("it needs --sync-policy automated")
		}
		return nil
	})
}

func ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

func (t *target) source() *api.Source {
	if t.Spec.MultiSource() {
		return &t.Spec.Sources[t.position-1]
	}
	return ensure(&t.Spec.Source)
}

func (t *target) helm() *api.Helm           { return ensure(&t.source().Helm) }
func (t *target) kustomize() *api.Kustomize { return ensure(&t.source().Kustomize) }
func (t *target) policy() *api.SyncPolicy   { return ensure(&t.Spec.SyncPolicy) }

var errPair = errors.New("expected NAME=VALUE")

func (t *target) setParameter(text string, forceString bool) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errPair
	}
	parameter := api.HelmParameter{Name: name, Value: value, ForceString: forceString}
	t.helm().Parameters = put(t.helm().Parameters, parameter, func(p api.HelmParameter) string { return p.Name })
	return nil
}

func setPair(pairs *map[string]string, text string) error {
	key, value, ok := strings.Cut(text, "=")
	if !ok || key == "" {
		return errPair
	}
	if *pairs == nil {
		*pairs = map[string]string{}
	}
	(*pairs)[key] = value
	return nil
}

// put replaces the item that has the same key, or else appends.
func put[S ~[]T, T any](list S, item T, key func(T) string) S {
	if i := slices.IndexFunc(list, func(old T) bool { return key(old) == key(item) }); i >= 0 {
		list[i] = item
		return list
	}
	return append(list, item)
}

func keyOf(pair string) string {
	key, _, _ := strings.Cut(pair, "=")
	return key
}

// imageName is the image that an override is for, without tag or digest. A registry's port is part of the name.
func imageName(override string) string {
	name, _, _ := strings.Cut(keyOf(override), "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		return name[:colon]
	}
	return name
}
