package worker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"headway/syncer/internal/kube/document"
)

// buildOptions are those of "kustomize build" that argocd-cm may set.
type buildOptions struct {
	helm, unrestricted bool
	kubeVersion        string
	apiVersions        []string
}

func (b kustomizeTool) buildOptions() (o buildOptions, err error) {
	words := strings.Fields(strings.ReplaceAll(b.KustomizeBuildOptions, "=", " "))
	for i, word := range words {
		value := strings.Join(words[i+1:min(i+2, len(words))], "")
		switch strings.ReplaceAll(word, "_", "-") {
		case "--enable-helm":
			o.helm = value != "false"
		case "--load-restrictor":
			o.unrestricted = value == "LoadRestrictionsNone" || value == "none"
			if !o.unrestricted && value != "LoadRestrictionsRootOnly" && value != "rootOnly" {
				return o, fmt.Errorf("kustomize.buildOptions: --load-restrictor is %q, not LoadRestrictionsNone or LoadRestrictionsRootOnly", value)
			}
		case "--helm-kube-version":
			o.kubeVersion = value
		case "--helm-api-versions":
			o.apiVersions = append(o.apiVersions, value)
		case "--enable-alpha-plugins", "--enable-exec", "--helm-command", "--helm-debug", "--reorder":
			// These change no object. A plugin is refused where a kustomization uses one.
		default:
			if strings.HasPrefix(word, "-") {
				b.warn("kustomize.buildOptions: %s is not supported, and was skipped.", word)
			}
		}
	}
	return o, nil
}

func (b kustomizeTool) Render() error {
	top := b.own.kustomizationIn(b.dir)
	if top == "" {
		return fmt.Errorf("%s has no kustomization.yaml, but the source has kustomize options", b.own.label(b.dir))
	}
	if version := orEmpty(b.Source.Kustomize).Version; version != "" {
		b.warn("kustomize.version %s was skipped: Headway has one Kustomize, built in.", version)
	}
	given, err := b.buildOptions()
	if err != nil {
		return err
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	if given.unrestricted {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	files := newKustomizeFS(b, given)
	defer func() {
		// Kustomize would keep one app's schema for the next.
		if files.customSchema {
			openapi.ResetOpenAPI()
		}
	}()
	built, err := krusty.MakeKustomizer(options).Run(files, mounted(b.own, b.dir))
	if err != nil || files.failure != nil {
		return files.explain(err, top)
	}
	for _, resource := range built.Resources() {
		text, err := resource.MarshalJSON()
		if err != nil {
			return fmt.Errorf("%s: %s %s: %s", top, resource.GetKind(), resource.GetName(), withoutDumps(err.Error()))
		}
		value, err := document.ParseJSON(text)
		if err != nil {
			return document.In(top, err)
		}
		objects, err := objectsOf(value, top)
		if err != nil {
			return fmt.Errorf("%w (in %s %s)", err, resource.GetKind(), resource.GetName())
		}
		if err := b.emit(objects); err != nil {
			return err
		}
	}
	return nil
}

var (
	// Kustomize wraps an error once for each base on the way to it.
	kustomizeBase = regexp.MustCompile(`(?s)^.*(?:recursed \w+ (?:of|from)|make target for) path '([^']*)': `)
	kustomizeWrap = regexp.MustCompile(`(accumulating (resources|components)|accumulateDirectory): "?`)
	kustomizeDump = regexp.MustCompile("(?s) with config: `.*`|\\[patch: \".*\"\\]|map\\[.*\\]|\\{.*\\}|\\[[^\\]]*=[^\\]]*\\]|\\[\\d+( \\d+)+\\]")
	kustomizeYAML = regexp.MustCompile(`yaml: |MalformedYAMLError|unable to parse`)
)

// withoutDumps takes out the whole objects, patches and literals that Kustomize puts in its errors.
func withoutDumps(message string) string { return kustomizeDump.ReplaceAllString(message, " (…)") }

// explain names the file at fault, which Kustomize's own error often buries or leaves out.
func (k *kustomizeFS) explain(err error, top string) error {
	if k.failure != nil {
		return k.failure
	}
	message := err.Error()
	if kustomizeYAML.MatchString(message) {
		if malformed := k.malformedFile(); malformed != nil {
			return malformed
		}
	}
	if base := kustomizeBase.FindStringSubmatch(message); base != nil {
		if t, dir, err := k.resolve(base[1]); err == nil {
			top, message = t.label(cmp.Or(t.kustomizationIn(dir), dir)), message[len(base[0]):]
		}
	}
	if tried, _, ok := strings.Cut(message, "': must build at directory"); ok {
		// It tries a file that fails as a directory too, and the first error is the one that counts.
		_, message, _ = strings.Cut(tried, "accumulation err='")
	}
	message = withoutDumps(kustomizeWrap.ReplaceAllString(message, ""))
	for _, t := range k.b.trees {
		message = strings.ReplaceAll(message, mounted(t, "")+"/", strings.TrimSuffix(t.label("-"), "-"))
	}
	switch {
	case strings.Contains(message, "external plugins disabled"):
		message += "; of Kustomize's plugins and functions only KSOPS is built in, so run it as a config management plugin"
	case strings.Contains(message, "is not in or below"):
		message += "; move the file, or add --load-restrictor LoadRestrictionsNone to kustomize.buildOptions"
	}
	return errors.New(top + ": " + message)
}

// malformedFile returns the syntax error of the YAML file that was read last among those that have one.
func (k *kustomizeFS) malformedFile() error {
	for i := len(k.parsed) - 1; i >= 0; i-- {
		file := k.parsed[i]
		text, _ := file.tree.text(file.path)
		for _, d := range document.Split(text) {
			if _, err := k.b.parse(d); err != nil && path.Ext(file.path) != ".env" {
				return document.In(file.String(), err)
			}
		}
	}
	return nil
}
