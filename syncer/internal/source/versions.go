package source

import (
	"cmp"
	"slices"

	"github.com/Masterminds/semver/v3"
)

// isRange says whether revision is a range such as "1.x" or "^2". A plain version such as "1.2" is a name.
func isRange(revision string) bool {
	if _, err := semver.NewVersion(revision); err == nil {
		return false
	}
	_, err := semver.NewConstraint(revision)
	return err == nil
}

// highest returns the highest of the names that are versions within the range.
func highest(names []string, within string) (string, bool) {
	constraint, err := semver.NewConstraint(within)
	if err != nil {
		return "", false
	}
	var versions []*semver.Version
	for _, name := range names {
		if version, err := semver.NewVersion(name); err == nil && constraint.Check(version) {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "", false
	}
	// "v1.0.0" and "1.0.0" are equal as versions, and the choice must not depend on their order.
	return slices.MaxFunc(versions, func(a, b *semver.Version) int {
		return cmp.Or(a.Compare(b), cmp.Compare(a.Original(), b.Original()))
	}).Original(), true
}

// chartVersion picks as Helm does: the version of that very name, else the highest in the range.
func chartVersion(versions []string, revision string) (string, bool) {
	if slices.Contains(versions, revision) {
		return revision, true
	}
	return highest(versions, cmp.Or(revision, "*"))
}

// isExact says whether revision can only ever mean one version of a chart.
func isExact(revision string) bool {
	if len(revision) > 0 && revision[0] == 'v' {
		revision = revision[1:]
	}
	_, err := semver.StrictNewVersion(revision)
	return err == nil
}
