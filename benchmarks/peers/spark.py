"""Spark MLlib in local mode, on loopback, with no UI and no Python in the data's path."""

import os
import sys

from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, SparkSession, functions

from benchmarks.peers.job import BUCKETS, CORES, Job, run

_SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.maxResultSize": 0,
    "spark.driver.memory": "4g",
    "spark.log.level": "ERROR",
    "spark.sql.files.openCostInBytes": 2**16,
    "spark.sql.shuffle.partitions": CORES,
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
}


def _hashed_documents(job: Job) -> DataFrame:
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    reader = SparkSession.builder.master(f"local[{CORES}]").config(map=_SETTINGS).getOrCreate().read
    if job.is_parquet:
        documents = reader.parquet(*job.files)
    else:
        documents = reader.json(job.files, schema="id STRING, label STRING, text STRING")
    split = feature.RegexTokenizer(
        inputCol="text", outputCol="words", pattern=r"(?U)\w\w+", gaps=False
    )
    documents = split.transform(documents.fillna({"text": ""}))
    if job.ngrams == 2:
        documents = feature.NGram(n=2, inputCol="words", outputCol="pairs").transform(documents)
        documents = documents.withColumn("words", functions.concat("words", "pairs"))
    hashing = feature.HashingTF(inputCol="words", outputCol="features", numFeatures=BUCKETS)
    return hashing.transform(documents)


def train(job: Job) -> None:
    documents = _hashed_documents(job)
    numbering = feature.StringIndexer(inputCol="label", outputCol="class").fit(documents)
    stages = [
        NaiveBayes(labelCol="class", predictionCol="best"),
        feature.IndexToString(inputCol="best", outputCol="prediction", labels=numbering.labels),
    ]
    model = Pipeline(stages=stages).fit(numbering.transform(documents).select("class", "features"))
    model.write().overwrite().save(str(job.model))


def classify(job: Job) -> None:
    documents = _hashed_documents(job).select("id", "features")
    scored = PipelineModel.load(str(job.model)).transform(documents)
    top = functions.array_max(vector_to_array("probability")).alias("probability")
    scored.select("id", "prediction", top).write.parquet(str(job.output), mode="overwrite")


if __name__ == "__main__":
    run(train, classify)
