package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"lightpath/internal/testenv"
)

func TestTheChartsPodMovesATransfer(t *testing.T) {
	b := up(t, cable, idle("a"))
	p := b.preparePod("a")
	before := b.settledState("a")
	agent := p.start()
	b.await(func() error {
		if agent.Ended() {
			t.Fatalf("the container ended: %v", agent.Wait())
		}
		return p.probe(p.container.StartupProbe)
	})
	must(t, p.probe(p.container.LivenessProbe))
	must(t, p.probe(p.container.ReadinessProbe))

	// These are NET_ADMIN, NET_RAW, PERFMON and BPF.
	process := readFile(t, p.procFile("status"))
	if !containsAll(process, []string{"CapEff:\t000000c000003000", "CapBnd:\t000000c000003000", "NoNewPrivs:\t1"}) {
		t.Errorf("it runs with %s", process)
	}
	err := os.WriteFile(p.procFile("root/file"), nil, 0o600)
	if !errors.Is(err, syscall.EROFS) {
		t.Errorf("writing to its root gave %v", err)
	}

	finish := b.send("a", "b")
	b.awaitMoved("a")
	p.exec("status").wantSuccess(t, "node-a.example.org", "eth1")
	p.exec("doctor").wantSuccess(t)
	p.exec("pause").wantSuccess(t)
	b.awaitUnmoved("a")
	_, err = os.Stat(filepath.Join(p.volumeDir("state"), "paused"))
	must(t, err)
	p.exec("resume").wantSuccess(t)
	b.awaitMoved("a")

	must(t, agent.Stop())
	finish()
	b.wantState("a", before)
}

func TestTheChartsPodNeedsEachOfItsCapabilities(t *testing.T) {
	b := up(t, cable, idle("a", "b"))
	p := b.preparePod("a")
	capabilities := &p.container.SecurityContext.Capabilities
	all := capabilities.Add
	for i, name := range all {
		capabilities.Add = slices.Delete(slices.Clone(all), i, i+1)
		b.try("a", p.runArgs()...).wantRefusal(t, 1, "CAP_"+name)
	}
}

func TestTheRenderedChartIsCurrent(t *testing.T) {
	const sums = "find lightpath lab.yaml rendered.yaml -type f | LC_ALL=C sort | xargs sha256sum"
	result := runOutside(t, "sh", "-c", "cd ../packaging/helm && "+sums+" | diff rendered.sum -")
	if result.status != 0 {
		t.Errorf("the chart has changed; run make chart, and commit the result\n%v", result)
	}
}

func TestImagesAreReproducibleAndEachHasItsOwnProgram(t *testing.T) {
	testenv.NeedPrograms(t, "umoci", "skopeo", "jq")
	architectures := []string{"amd64", "arm64"}
	build := func(umask string, modified time.Time) string {
		dir := t.TempDir()
		for _, arch := range architectures {
			file := filepath.Join(dir, arch, "lightpath")
			must(t, os.Mkdir(filepath.Dir(file), 0o700))
			must(t, os.WriteFile(file, []byte("for "+arch), 0o600))
			must(t, os.Chtimes(file, modified, modified))
		}
		script := fmt.Sprintf("cd .. && umask %s && packaging/image.sh %s/image.tar 1.0 %[2]s amd64 arm64", umask, dir)
		runOutside(t, "env", "SOURCE_DATE_EPOCH=1000", "sh", "-c", script).wantSuccess(t)
		return filepath.Join(dir, "image.tar")
	}
	archive := build("022", time.Now())
	if readFile(t, archive) != readFile(t, build("077", time.Unix(1, 0))) {
		t.Error("two builds differ")
	}
	// Two builds within one second would hide a time that came from the clock.
	runOutside(t, "tar", "--utc", "-tvf", archive, "./index.json").wantSuccess(t, "1970-01-01")
	for _, arch := range architectures {
		program := filepath.Join(unpackImage(t, archive, arch), "rootfs/usr/bin/lightpath")
		info, err := os.Stat(program)
		must(t, err)
		if readFile(t, program) != "for "+arch || info.ModTime().Unix() != 1000 {
			t.Errorf("%s has %q, of %v", arch, readFile(t, program), info.ModTime())
		}
	}
}
