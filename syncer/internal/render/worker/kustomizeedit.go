package worker

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"headway/syncer/api"
	"headway/syncer/internal/source"
)

// edit applies an app's options to its top kustomization, as "kustomize edit" would.
func (b kustomizeTool) edit(u *kustomization, options *api.Kustomize) error {
	u.changed = true
	for field, value := range map[*string]string{&u.NamePrefix: options.NamePrefix, &u.NameSuffix: options.NameSuffix, &u.Namespace: options.Namespace} {
		if value != "" {
			*field = value
		}
	}
	for _, image := range options.Images {
		setImage(u, b.expand(image))
	}
	for _, component := range options.Components {
		missing := !isRemote(component) && b.own.is(source.Missing, path.Join(u.dir(), component))
		if !slices.Contains(u.Components, component) && (!missing || !options.IgnoreMissingComponents) {
			u.Components = append(u.Components, component)
		}
	}
	for _, step := range []func(*kustomization, *api.Kustomize) error{setReplicas, b.addLabels, b.addAnnotations, b.addPatches} {
		if err := step(u, options); err != nil {
			return err
		}
	}
	return nil
}

var imageForm = regexp.MustCompile(`(?s)^(.*?)(?::([\w.*-]*))?(?:@(.*))?$`)

// setImage takes [old=]new[:tag][@digest], where * keeps what the kustomization has.
func setImage(u *kustomization, text string) {
	old, wanted, renames := strings.Cut(text, "=")
	if !renames {
		wanted = old
	}
	parts := imageForm.FindStringSubmatch(wanted)
	image := types.Image{Name: parts[1], NewTag: parts[2], Digest: parts[3]}
	if renames {
		image.Name, image.NewName = old, parts[1]
	}
	var before types.Image
	if i := slices.IndexFunc(u.Images, func(other types.Image) bool { return other.Name == image.Name }); i >= 0 {
		before = u.Images[i]
		u.Images = slices.Delete(u.Images, i, i+1)
	}
	for field, kept := range map[*string]string{&image.NewName: before.NewName, &image.NewTag: before.NewTag, &image.Digest: before.Digest} {
		if *field == "*" {
			*field = kept
		}
	}
	u.Images = append(u.Images, image)
	slices.SortStableFunc(u.Images, func(a, b types.Image) int { return strings.Compare(a.Name, b.Name) })
}

func setReplicas(u *kustomization, options *api.Kustomize) error {
	for _, replica := range options.Replicas {
		count, err := strconv.ParseInt(replica.Count.String(), 10, 32)
		if err != nil {
			return fmt.Errorf("kustomize.replicas: the count of %s is %q, not a whole number", replica.Name, replica.Count.String())
		}
		u.Replicas = slices.DeleteFunc(u.Replicas, func(other types.Replica) bool { return other.Name == replica.Name })
		u.Replicas = append(u.Replicas, types.Replica{Name: replica.Name, Count: count})
	}
	return nil
}

func (b kustomizeTool) addLabels(u *kustomization, options *api.Kustomize) error {
	if len(options.CommonLabels) == 0 {
		return nil
	}
	target := &u.CommonLabels //nolint:staticcheck // The app's option edits this very field, and clashes with the keys in it.
	if options.LabelWithoutSelector {
		alike := func(l types.Label) bool {
			return !l.IncludeSelectors && l.IncludeTemplates == options.LabelIncludeTemplates && len(l.FieldSpecs) == 0
		}
		if !slices.ContainsFunc(u.Labels, alike) {
			u.Labels = append(u.Labels, types.Label{IncludeTemplates: options.LabelIncludeTemplates})
		}
		target = &u.Labels[slices.IndexFunc(u.Labels, alike)].Pairs
	}
	if key := addPairs(target, options.CommonLabels, b.expand); key != "" && !options.ForceCommonLabels {
		return fmt.Errorf("it already has the label %s; set kustomize.forceCommonLabels to replace it", key)
	}
	return nil
}

func (b kustomizeTool) addAnnotations(u *kustomization, options *api.Kustomize) error {
	expand := func(text string) string { return text }
	if options.CommonAnnotationsEnvsubst {
		expand = b.expand
	}
	if key := addPairs(&u.CommonAnnotations, options.CommonAnnotations, expand); key != "" && !options.ForceCommonAnnotations {
		return fmt.Errorf("it already has the annotation %s; set kustomize.forceCommonAnnotations to replace it", key)
	}
	return nil
}

// addPairs returns a key that it replaced, if there was one.
func addPairs(to *map[string]string, pairs map[string]string, expand func(string) string) (replaced string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if *to == nil {
			*to = map[string]string{}
		}
		if _, exists := (*to)[key]; exists {
			replaced = key
		}
		(*to)[key] = expand(pairs[key])
	}
	return replaced
}

func (b kustomizeTool) addPatches(u *kustomization, options *api.Kustomize) error {
	for _, patch := range options.Patches {
		if orEmpty(patch.Target).Kind == "Secret" || secretKind.MatchString(patch.Patch) {
			b.secrets.addDocument(patch.Patch)
		}
	}
	// The two types have the same JSON.
	text, err := json.Marshal(options.Patches)
	if err != nil {
		return err
	}
	var patches []types.Patch
	err = json.Unmarshal(text, &patches)
	u.Patches = append(u.Patches, patches...)
	return err
}
