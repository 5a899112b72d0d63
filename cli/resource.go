package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// resourceForm lets a name hold colons, as those of roles do. It leaves out argocd's wildcards and "!".
var resourceForm = regexp.MustCompile(`^([a-z0-9.-]*):([\w-]+):(?:([a-z0-9-]*)/)?([^/*]+)$`)

// parseResource reads GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME.
func parseResource(text string) (model.Ref, error) {
	parts := resourceForm.FindStringSubmatch(text)
	if parts == nil {
		return model.Ref{}, fmt.Errorf("%q is not of the form GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME, such as apps:Deployment:web or :Service:shop/web", text)
	}
	return model.Ref{Group: parts[1], Kind: parts[2], Namespace: parts[3], Name: parts[4]}, nil
}

func formatResource(ref model.Ref) string {
	return ref.Group + ":" + ref.Kind + ":" + strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/")
}

// resolveResource reads an object's name, and fills in a namespace that was left out from the app's objects.
func resolveResource(app *api.Application, text string) (model.Ref, error) {
	ref, err := parseResource(text)
	if err != nil || ref.Namespace != "" {
		return ref, err
	}
	fitting := slices.DeleteFunc(slices.Clone(app.Status.Resources), func(r api.ResourceStatus) bool { return !ref.Is(r.Group, r.Kind) || r.Name != ref.Name })
	if len(fitting) > 1 {
		return ref, fmt.Errorf("%s is in several namespaces: write GROUP:KIND:NAMESPACE/NAME", ref)
	}
	if len(fitting) == 1 {
		ref.Namespace = fitting[0].Namespace
	}
	return ref, nil
}
