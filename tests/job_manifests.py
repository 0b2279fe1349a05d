"""Builders of Volcano Jobs, for unit and e2e tests."""

from volcano_py.api.job import Job


def task(name="worker", replicas=1, *, container=None, pod=None, annotations=None, **fields):
    """`container` and `pod` hold further fields of the template's container and spec."""
    main = {"name": "main", "image": "busybox:1.36.1", **(container or {})}
    template = {"spec": {"restartPolicy": "Never", "containers": [main], **(pod or {})}}
    if annotations:
        template["metadata"] = {"annotations": annotations}
    return {"name": name, "replicas": replicas, "template": template, **fields}


def job(*tasks, name="train", metadata=None, **spec):
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"tasks": list(tasks or [task()]), **spec},
    }


def stored_job(*tasks, **options):
    """The Job as the controller reads it."""
    manifest = job(*tasks, **options)
    manifest["metadata"] |= {"namespace": "ml", "uid": "u1"}
    return Job.model_validate(manifest)


def on(event, action, **fields):
    return {"event": event, "action": action, **fields}


def requests(**amounts):
    return {"resources": {"requests": amounts}}


def partitions(total, size, **fields):
    return {"totalPartitions": total, "partitionSize": size, **fields}


def cron_job(*tasks, name="nightly", schedule="* * * * *", job_spec=None, **spec):
    template = {"spec": job(*tasks, **(job_spec or {}))["spec"]}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "CronJob",
        "metadata": {"name": name},
        "spec": {"schedule": schedule, "jobTemplate": template, **spec},
    }


def job_template(name, *tasks, **spec):
    typed = {"apiVersion": "flow.volcano.sh/v1alpha1", "kind": "JobTemplate"}
    return job(*tasks, name=name, **spec) | typed


def step(name, *targets, **patch):
    """`patch` holds fields of a Job's spec."""
    fields = {"dependsOn": {"targets": list(targets)}} if targets else {}
    return {"name": name, **fields, **({"patch": {"jobSpec": patch}} if patch else {})}


def job_flow(*steps, name="flow", **spec):
    return {
        "apiVersion": "flow.volcano.sh/v1alpha1",
        "kind": "JobFlow",
        "metadata": {"name": name},
        "spec": {"flows": list(steps), **spec},
    }
