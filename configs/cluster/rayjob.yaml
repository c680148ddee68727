# `qfleet submit kuberay` fills in the name, the image, the sizes, the claim and the command.
apiVersion: ray.io/v1
kind: RayJob
metadata: {}
spec:
  # KubeRay passes this through shells of its own, so the flags travel in the head's environment.
  entrypoint: sh /opt/qfleet/start.sh
  backoffLimit: 10  # each new try continues the run
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              volumeMounts:
                - name: runs
                  mountPath: /runs
          volumes:
            - name: runs
              persistentVolumeClaim: {}
    workerGroupSpecs:
      - groupName: actors
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
