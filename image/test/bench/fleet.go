package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/publish"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/fleetreport"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	fleetSize = 10_000
	// silentDevices have stopped at different times of the day before.
	silentDevices = 100
	// followedDevices go through a whole day's polls and reports, which would take all of them half an hour.
	followedDevices = 50
	reportsPerDay   = int(24 * time.Hour / fleetreport.DefaultEvery)
	// silentAfter is how many heartbeats a device must have missed to count as silent.
	silentAfter = 3
	// channelVersions is how many releases the channel has.
	channelVersions = 10
	// simultaneous keeps two cores busy.
	simultaneous = 16
)

// fleet needs no lab. Each device is a site, and runs the plugins' own clients in this process.
func (b bench) fleet(ctx context.Context) (_ []figure, err error) {
	servers, err := startFleetServers(ctx, string(b.files))
	if err != nil {
		return nil, err
	}
	defer servers.stop()
	desk, deskErr := publishReleases(ctx, servers)
	devices, devicesErr := newDevices(servers, desk.Keys[0].Public().(ed25519.PublicKey))
	if err := errors.Join(deskErr, devicesErr); err != nil {
		return nil, err
	}
	if err := reportYesterday(ctx, servers.prometheus, devices); err != nil {
		return nil, err
	}
	round, status := figure{name: "fleet-round"}, figure{name: "fleet-status"}
	began := time.Now()
	if err := eachDevice(ctx, devices[:fleetSize], (*device).round); err != nil {
		return nil, err
	}
	round.ours.add("seconds for every device to poll and report once", time.Since(began).Seconds())
	traffic, err := followForADay(ctx, desk, devices[:followedDevices])
	if err != nil {
		return nil, err
	}
	for range b.pairs {
		if err := timeStatus(ctx, servers.prometheus, devices, &status.ours); err != nil {
			return nil, err
		}
	}
	return append(traffic, round, status), nil
}

// publishReleases offers the last one to a tenth of the sites, and the others to all.
func publishReleases(ctx context.Context, servers *fleetServers) (publish.Publisher, error) {
	_, key, err := ed25519.GenerateKey(nil)
	desk := publish.Publisher{
		Location: channel.Location{Kind: channel.Folder, Path: servers.folder}, Name: channel.DefaultName,
		Keys: []ed25519.PrivateKey{key}, Gate: publish.Gate{Status: fleet.Source{URL: servers.prometheus}.Status},
		Now: time.Now, Note: func(string) {},
	}
	path := filepath.Join(servers.folder, "..", "release")
	for i := 1; i <= channelVersions && err == nil; i++ {
		to := []channel.Cohort{{Percent: 100}}
		if i == channelVersions {
			to[0].Percent = 10
		}
		var file strings.Builder
		recipe := artifact.Recipe{Release: fleetRelease(i), Root: strings.NewReader("root"), Keys: desk.Keys}
		if err = errors.Join(recipe.Write(&file), os.WriteFile(path, []byte(file.String()), 0o644)); err == nil {
			_, err = desk.Add(ctx, []string{path}, to)
		}
	}
	return desk, err
}

func fleetRelease(number int) upgrade.Release {
	return upgrade.Release{
		Board: "gateway", Arch: "amd64", Version: fmt.Sprint("2.", number), Kubernetes: "1.37.2", Built: time.Now(),
	}
}

// reportYesterday gives Prometheus a day of heartbeats to look through. It sends many devices' in each request.
func reportYesterday(ctx context.Context, prometheus string, devices []*device) error {
	client, err := fleetreport.NewClient(fleetreport.Endpoint{URL: prometheus + "/api/v1/write"})
	if err != nil {
		return err
	}
	defer client.Close()
	began := time.Now()
	for round := range reportsPerDay {
		at := began.Add(-time.Duration(reportsPerDay-round) * fleetreport.DefaultEvery)
		var reports []fleetreport.Stamped
		for i, d := range devices {
			lastRound := (i - fleetSize) * (reportsPerDay - silentAfter) / silentDevices
			if i < fleetSize || round <= lastRound {
				reports = append(reports, fleetreport.Stamped{Time: at, Report: d.report()})
			}
		}
		for some := range slices.Chunk(reports, 500) {
			if err := client.Write(ctx, some...); err != nil {
				return err
			}
		}
	}
	remark("a day's reports took %s to store", time.Since(began).Round(time.Second))
	return nil
}

func eachDevice(ctx context.Context, devices []*device, do func(*device, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(simultaneous)
	for _, d := range devices {
		group.Go(func() error { return do(d, ctx) })
	}
	return group.Wait()
}

// followForADay goes on from the devices' first round, at the plugins' default intervals. At noon the rollout widens.
func followForADay(ctx context.Context, desk publish.Publisher, devices []*device) ([]figure, error) {
	newest := fleetRelease(channelVersions).Version
	for at := time.Minute; at < 24*time.Hour; at += time.Minute {
		if at == 12*time.Hour {
			if _, err := desk.Widen(ctx, publish.Selector{Version: newest}, []channel.Cohort{{Percent: 100}}); err != nil {
				return nil, err
			}
		}
		var err error
		if at%channel.DefaultEvery == 0 {
			err = eachDevice(ctx, devices, (*device).poll)
		}
		if at%fleetreport.DefaultEvery == 0 && err == nil {
			err = eachDevice(ctx, devices, (*device).heartbeat)
		}
		if err != nil {
			return nil, err
		}
	}
	polls, reports := figure{name: "fleet-poll-bytes"}, figure{name: "fleet-report-bytes"}
	both := figure{name: "fleet-bytes"}
	for _, d := range devices {
		if d.running.Version != newest {
			return nil, fmt.Errorf("%s is on %s after the rollout of %s", d.site.Name, d.running.Version, newest)
		}
		polled, reported := float64(d.polled.Load()), float64(d.reported.Load())
		polls.ours, reports.ours = append(polls.ours, polled), append(reports.ours, reported)
		both.ours = append(both.ours, polled+reported)
	}
	return []figure{polls, reports, both}, nil
}

// timeStatus runs the real command, and checks that it has counted every device.
func timeStatus(ctx context.Context, prometheus string, devices []*device, into *samples) error {
	tool, err := rig.FindTool()
	if err != nil {
		return err
	}
	command, began := exec.CommandContext(ctx, tool, "fleet", "status", "--prometheus", prometheus), time.Now()
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return err
	}
	into.add("seconds of fleet status", time.Since(began).Seconds())
	onNewest, newest := 0, fleetRelease(channelVersions).Version
	for _, d := range devices {
		if d.running.Version == newest {
			onNewest++
		}
	}
	totals := string(out[max(0, len(out)-200):])
	if !strings.Contains(totals, fmt.Sprintf("%d ready, %d silent", fleetSize, silentDevices)) ||
		!strings.Contains(totals, fmt.Sprintf(" %d on %s", onNewest, newest)) {
		return fmt.Errorf("%d devices are on %s, and fleet status ends with: %s", onNewest, newest, totals)
	}
	return nil
}
