package service

import (
	"bytes"
	"encoding/json"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
)

// redactedManifest takes the credentials out of the URLs of an Application, ApplicationSet or AppProject that an app deploys.
func redactedManifest(object json.RawMessage) json.RawMessage {
	var head struct {
		APIVersion string `json:"apiVersion"`
	}
	if !bytes.Contains(object, []byte(api.GroupVersion.Group)) || json.Unmarshal(object, &head) != nil || head.APIVersion != api.GroupVersion.String() {
		return object
	}
	return api.RedactJSON(object)
}

func redactedManifests(objects []json.RawMessage) []json.RawMessage {
	objects = slices.Clone(objects)
	for i, object := range objects {
		objects[i] = redactedManifest(object)
	}
	return objects
}

func redactedDiff(diff model.Diff) model.Diff {
	if diff.Ref.Group != api.GroupVersion.Group {
		return diff
	}
	differs := diff.Before != diff.After
	diff.Before, diff.After = api.RedactText(diff.Before), api.RedactText(diff.After)
	if differs && diff.Before == diff.After && diff.Note == "" {
		diff.Note = "Only the credentials in a URL differ, and those are not shown."
	}
	return diff
}

func redactedDiffs(diffs []model.Diff, err error) ([]model.Diff, error) {
	diffs = slices.Clone(diffs)
	for i, diff := range diffs {
		diffs[i] = redactedDiff(diff)
	}
	return diffs, err
}

func redactedPreview(preview *model.Preview, err error) (*model.Preview, error) {
	if err != nil {
		return nil, err
	}
	seen := *preview
	seen.Diffs, err = redactedDiffs(preview.Diffs, nil)
	return &seen, err
}
